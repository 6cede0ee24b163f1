import numpy as np
import pytest
from scipy import linalg, optimize, sparse, stats

from hail_bayesrvat import ArrayTest
from hail_bayesrvat.data.kinship import ENOUGH_ALLELES, Kinship, RareAlleles, pairs_by_degree
from hail_bayesrvat.methods import DEFAULT_METHODS
from tests.oracles import assert_size
from validation.designs import p_values, private_gene
from validation.relatives import Pedigree, inferred

SIBSHIP = np.full((4, 4), 0.25) + 0.25 * np.eye(4)


def sibships(count):
    return sparse.block_diag([sparse.coo_array(SIBSHIP)] * count, format="csr")


def test_the_heritability_and_the_test_are_those_of_a_dense_mixed_model():
    random, n = np.random.default_rng(0), 1200
    relationship = 2 * sibships(n // 4).toarray()
    carrier = (np.arange(n) < 240) & (random.random(n) < 0.5)
    y = linalg.cholesky(0.5 * relationship + 0.5 * np.eye(n), lower=True) @ random.normal(size=n) + 0.4 * carrier

    def whitened(heritability, values):
        root = linalg.cholesky(heritability * relationship + (1 - heritability) * np.eye(n), lower=True)
        return linalg.solve_triangular(root, values - values.mean(), lower=True), np.log(np.diag(root)).sum()

    def deviance(heritability):
        residual, log_determinant = whitened(heritability, y)
        return n * np.log(residual @ residual) + 2 * log_determinant

    heritability = optimize.minimize_scalar(deviance, bounds=(0, 0.99)).x
    test = ArrayTest(y, kinship=relationship / 2, rank_normalize=False)
    assert test.study.traits[0].resemblance == pytest.approx(heritability, abs=1e-3)
    assert test.study.traits[0].variance_component == pytest.approx(heritability, abs=1e-3)
    fit, residual = test.test(carrier[:, None], methods="burden").iloc[0], whitened(heritability, y)[0]
    assert fit.p_value == pytest.approx(stats.linregress(carrier * 1, residual).pvalue, rel=0.01)
    best = stats.linregress(whitened(heritability, carrier * 1)[0], residual)
    assert fit.effect == pytest.approx(best.slope, abs=best.stderr)


@pytest.fixture(scope="module")
def families():
    random = np.random.default_rng(0)
    pedigree = Pedigree.of({"four siblings": 700, "aunt and niece": 100, "single": 1000})
    genes = pedigree.genes(1200, random)
    return pedigree, genes, inferred(genes)


def test_relatives_are_found_from_their_rare_alleles(families):
    found = families[2]
    siblings = sparse.triu(sibships(700), 1).nonzero()
    assert found.alleles >= ENOUGH_ALLELES
    assert (found.matrix[siblings] > 0).mean() > 0.99
    assert found.matrix[siblings].mean() == pytest.approx(0.5, abs=0.03)
    assert found.matrix[2800 + 2 * np.arange(100), 2801 + 2 * np.arange(100)].mean() == pytest.approx(0.25, abs=0.03)
    assert sum(pairs_by_degree(found.matrix).values()) < 4300 + 0.02 * 4000
    assert pairs_by_degree(found.matrix)["identical"] < 5


@pytest.mark.parametrize(
    "trait", [lambda y: y, lambda y: np.maximum(y, 0), lambda y: y > 1], ids=["quantitative", "tied", "binary"]
)
def test_inferred_relatives_restore_the_size(families, trait):
    pedigree, genes, found = families
    y = {f"y{i}": trait(row) for i, row in enumerate(pedigree.liabilities(6, np.random.default_rng(1)))}
    for _, values in p_values(ArrayTest(y, kinship=found.matrix / 2), genes[:250], ("series", "burden")).items():
        assert_size(values, (0.05, 0.01))
    assert (p_values(ArrayTest(y), genes[:250], ["burden"]).burden < 0.05).mean() > 0.07


def test_one_haplotype_makes_no_relatives_and_a_duplicate_is_found():
    random = np.random.default_rng(0)
    genotypes = sparse.random_array((3000, 30_000), density=1e-3, rng=random, format="lil") > 0
    genotypes = sparse.lil_array(genotypes * 1.0)
    genotypes[1] = genotypes[[0]]
    genotypes[2:4, :40] = 1
    genotypes = genotypes.tocsc()
    alleles = RareAlleles.of(genotypes.indptr, genotypes.indices, genotypes.data, np.arange(30_000) // 40)
    found = Kinship.infer(alleles, 3000).matrix
    assert (found[0, 1], found[2, 3]) == (1, 0)


def test_a_second_twin_is_left_out_only_where_the_first_has_the_trait():
    random = np.random.default_rng(0)
    once, carrier = random.normal(size=500), random.random(500) < 0.05
    twins = sparse.csr_array(np.kron([[0, 0.5], [0.5, 0]], np.eye(500)))
    y = {"both": np.tile(once, 2), "second": np.append(np.full(500, np.nan), once)}
    found = ArrayTest(y, kinship=twins).test(np.tile(carrier, 2)[:, None], methods="burden")
    assert found.n_samples.tolist() == [500, 500]
    assert found.p_value.tolist() == pytest.approx(
        [ArrayTest(once).test(carrier[:, None], methods="burden").p_value.iloc[0]] * 2, rel=1e-4
    )


def test_a_pedigree_of_thousands_is_calibrated():
    """Six generations of 500, each the children of 60 couples of the one before."""
    random, parents = np.random.default_rng(0), [np.full((500, 2), -1)]
    relationship = np.eye(3000)
    for start in range(500, 3000, 500):
        parents.append(
            pair := start - 500 + random.permutation(500)[:120].reshape(60, 2)[random.integers(60, size=500)]
        )
        new = slice(start, start + 500)
        relationship[new, :start] = relationship[pair, :start].mean(axis=1)
        relationship[:start, new] = relationship[new, :start].T
        relationship[new, new] = relationship[pair, new].mean(axis=1) * (1 - np.eye(500)) + np.eye(500)
    pedigree = Pedigree(np.vstack(parents), np.arange(3000))
    y = {f"y{i}": row for i, row in enumerate(pedigree.liabilities(8, random))}
    test = ArrayTest(y, kinship=np.where(relationship > 0.06, np.minimum(relationship, 0.7), 0) / 2)
    assert_size(p_values(test, pedigree.genes(200, random), ["burden"]).burden, (0.05, 0.01, 1e-3))


def test_the_order_of_people_changes_nothing():
    random = np.random.default_rng(0)
    y, covariate = random.normal(size=(2, 800)) + random.normal(size=200).repeat(4)
    genotypes, order = random.random((800, 5)) < 0.02, random.permutation(800)
    plain = ArrayTest({"a": y, "b": y > 0}, covariate, kinship=sibships(200)).test(genotypes, methods="burden")
    test = ArrayTest({"a": y[order], "b": y[order] > 0}, covariate[order], kinship=sibships(200)[order][:, order])
    assert test.test(genotypes[order], methods="burden").p_value.tolist() == pytest.approx(
        plain.p_value.tolist(), rel=1e-4
    )


@pytest.mark.parametrize(
    ("kinship", "message"),
    [(np.eye(3), "shape"), (np.eye(8), "Divide it by 2"), (np.tri(8) / 4, "symmetric"), (np.eye(8) * np.nan, "finite")],
)
def test_a_bad_matrix_is_named(kinship, message):
    with pytest.raises(ValueError, match=message):
        ArrayTest(np.arange(8.0), kinship=kinship)


def test_a_small_ancestry_group_has_bounded_pairs_and_is_calibrated():
    """Its 150 people share alleles that nobody else has, so they all look related."""
    random, n = np.random.default_rng(0), 3000
    group = np.arange(n) < 150
    anyones = sparse.random_array((n, 20_000), density=1e-3, rng=random) > 0
    private = sparse.vstack(
        [sparse.random_array((150, 3000), density=0.08, rng=random) > 0, sparse.coo_array((n - 150, 3000))]
    )
    genotypes = sparse.csc_array(sparse.hstack([anyones, private]) * 1.0)
    alleles = RareAlleles.of(genotypes.indptr, genotypes.indices, genotypes.data, np.arange(23_000))
    found = Kinship.infer(alleles, n).matrix
    assert 0 < sum(pairs_by_degree(found).values()) <= 40 * 150
    y = {f"y{i}": row + 0.5 * group for i, row in enumerate(random.normal(size=(16, n)))}
    genes = [private_gene(15, group, random) for _ in range(300)]
    assert_size(p_values(ArrayTest(y, group, kinship=found / 2), genes, DEFAULT_METHODS).default, (0.05, 0.01, 1e-3))


@pytest.mark.parametrize("trait", [lambda y: y, lambda y: y > 1], ids=["quantitative", "binary"])
def test_relatives_are_corrected_beside_a_polygenic_prediction(families, trait):
    pedigree, genes, found = families
    predicted, rest = pedigree.liabilities(12, np.random.default_rng(2)).reshape(2, 6, -1)
    predictions = {f"y{i}": 0.5 * row for i, row in enumerate(predicted)}
    y = {name: trait(predictions[name] + 0.87 * row) for name, row in zip(predictions, rest, strict=True)}
    test = ArrayTest(y, predictions=predictions, kinship=found.matrix / 2)
    assert_size(p_values(test, genes[:250], ["burden"]).burden, (0.05, 0.01))
    assert min(each.resemblance for each in test.study.traits) > 0
