import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import linalg, optimize, sparse, stats
from scipy.special import expit

from hail_bayesrvat import ArrayTest
from hail_bayesrvat.null import variance_component
from hail_bayesrvat.null.variance_component import Families, fit_mixed_model
from validation.relatives import Pedigree


def bernoulli(eta):
    return [np.logaddexp(0, eta), expit(eta), expit(eta) * expit(-eta)]


def projection(columns, weight, tau, relationship):
    precision = np.linalg.inv(np.diag(1 / weight) + tau * relationship)
    return precision - precision @ columns @ np.linalg.solve(columns.T @ precision @ columns, columns.T @ precision)


@pytest.fixture(scope="module")
def gmmat(shared_data):
    """GMMAT's own example, with its mixed model. The expected figures are those of its manual."""
    folder = shared_data / "gmmat"
    people, relationship = (pd.read_csv(folder / name, sep="\t") for name in ("pheno.txt", "GRM.txt.bz2"))
    y, columns, relationship = (
        people.disease.to_numpy(),
        sm.add_constant(people[["age", "sex"]]).to_numpy(),
        relationship.to_numpy(),
    )
    codes = np.unpackbits(np.fromfile(folder / "geno.bed", np.uint8)[3:], bitorder="little").reshape(-1, 400, 2)
    genotypes = np.where((codes == [1, 0]).all(axis=2), np.nan, codes.sum(axis=2)).T
    genotypes = np.where(np.isnan(genotypes), np.nanmean(genotypes, axis=0), genotypes)
    fit = fit_mixed_model(y, np.zeros(400), columns, bernoulli, Families.of(sparse.csr_array(relationship)))
    variance = np.diag(genotypes.T @ projection(columns, bernoulli(fit.eta)[2], fit.tau, relationship) @ genotypes)
    return y, columns, relationship, genotypes, fit, (y - expit(fit.eta)) @ genotypes, variance


def test_the_mixed_model_is_gmmats(gmmat):
    y, columns, relationship, _, fit, score, variance = gmmat
    assert fit.tau == pytest.approx(0.3377331, rel=1e-4)
    assert np.linalg.lstsq(columns, fit.fixed)[0] == pytest.approx([0.472081, -0.006819, -0.086445], rel=2e-4)
    assert [abs(score[1]), variance[1]] == pytest.approx([3.51032, 46.3328], rel=2e-4)
    reported = ArrayTest(y == 1, columns[:, 1:], kinship=relationship / 2).study.traits[0]
    assert reported.variance_component == pytest.approx(0.3377331, rel=1e-4)


def test_the_burden_test_follows_gmmats_score_test(gmmat):
    y, columns, relationship, genotypes, _, score, variance = gmmat
    test = ArrayTest(y == 1, columns[:, 1:], kinship=relationship / 2)
    found = test.test(genotypes, gene=np.arange(100), methods="burden")
    ours, theirs = stats.norm.isf(found.p_value / 2), np.abs(score) / np.sqrt(variance)
    assert np.corrcoef(ours, theirs)[0, 1] > 0.9
    assert np.mean(ours**2) == pytest.approx(np.mean(theirs**2), rel=0.1)


def sibships(count, singles):
    return linalg.block_diag(*[np.full((4, 4), 0.5) + 0.5 * np.eye(4)] * count, np.eye(singles))


@pytest.mark.parametrize("threshold", [0, 1.3])
def test_families_in_any_order_give_the_dense_fit(threshold):
    random, relationship = np.random.default_rng(0), sibships(90, 40)
    y = Pedigree.of({"four siblings": 90, "single": 40}).liabilities(1, random)[0] > threshold
    columns, eta, tau = sm.add_constant(random.normal(size=400)), np.zeros(400), 0.0

    def deviance(tau):
        covariance = np.diag(1 / weight) + tau * relationship
        information = columns.T @ np.linalg.solve(covariance, columns)
        quadratic = working @ projection(columns, weight, tau, relationship) @ working
        return np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(information)[1] + quadratic

    for _ in range(12):
        working = eta + (y - expit(eta)) / (weight := bernoulli(eta)[2])
        tau = optimize.minimize_scalar(deviance, bounds=(0, 5), options={"xatol": 1e-4}).x
        eta = working - projection(columns, weight, tau, relationship) @ working / weight
    order = random.permutation(400)
    test = ArrayTest(y[order], columns[order, 1], kinship=(relationship - np.eye(400))[order][:, order] / 2)
    assert test.study.traits[0].variance_component == pytest.approx(tau, rel=0.01)


def test_every_kind_of_trait_has_one_and_a_rare_disease_converges():
    random = np.random.default_rng(0)
    liability = Pedigree.of({"four siblings": 3000}).liabilities(3, random)
    y = {f"rare {i}": row > 2.33 for i, row in enumerate(liability)}
    y |= {"tied": np.maximum(liability[0], 0), "unrelated": random.random(12_000) < 0.3}
    kinship = sparse.kron(sparse.eye_array(3000), sibships(1, 0) / 2)
    found = {trait.name: trait.variance_component for trait in ArrayTest(y, kinship=kinship).study.traits}
    assert found.pop("unrelated") < 0.1 < min(found.values())


def test_a_family_too_large_to_invert_is_cut(monkeypatch):
    monkeypatch.setattr(variance_component, "_MAX_WORK", 1000 * 20**2)
    chain = sparse.diags_array([0.5, 0.5], offsets=[-1, 1], shape=(1000, 1000), format="csr")
    families = Families.of(chain)
    assert [own.shape for own in families.members] == [(50, 20)]
    assert (families.joined(families.blocks) * chain).sum() == pytest.approx(2 * 950 * 0.25)
