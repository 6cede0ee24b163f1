import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from statsmodels.duration.hazard_regression import PHReg

from hail_bayesrvat import ArrayTest, TimeToEvent, fit_gene
from hail_bayesrvat.methods import METHODS
from hail_bayesrvat.methods.bayes_factor.evidence import GammaEvidence
from hail_bayesrvat.simulate import Cohort
from tests.oracles import assert_size, small_study
from validation.designs import QUICK_METHODS, background, p_values
from validation.relatives import Pedigree, inferred
from validation.study_designs import follow_up


def partial_likelihood(y, columns):
    """statsmodels has people at risk at their entry, where R and we do not."""
    model = PHReg(y.time, columns, y.event * 1, entry=y.entry + 1e-6, ties="breslow")
    fit = model.fit()
    return fit, model.loglike(fit.params)


@pytest.mark.parametrize("years", [False, True])
@pytest.mark.parametrize("effect", [0, 1, -1.5])
def test_the_hazard_ratio_and_its_test_are_those_of_statsmodels(years, effect):
    study = small_study(3, n=4000, n_variants=30)
    burden = study.genotypes.sum(axis=1)
    y = follow_up(study.covariates @ [0.8, 0.4] + effect * burden, 0.3, np.random.default_rng(0), years=years)
    full, value = partial_likelihood(y, np.c_[burden, study.covariates])
    ratio = value - partial_likelihood(y, study.covariates)[1]
    fit = fit_gene(study.genotypes, y, study.covariates, methods="burden", weights=np.ones(30))
    assert (fit.effect_unit, fit.n_cases, fit.n_case_carriers) == (
        "hazard ratio",
        y.event.sum(),
        y.event[burden > 0].sum(),
    )
    assert np.log(fit.effect) == pytest.approx(full.params[0], abs=full.bse[0] / 3)
    assert fit["burden.standard_error"] == pytest.approx(full.bse[0], rel=0.06)
    assert fit.neg_log10_p == pytest.approx(-np.log10(stats.chi2.sf(2 * ratio, 1)), rel=0.04, abs=0.03)


def test_the_residuals_are_martingale_residuals():
    random = np.random.default_rng(0)
    covariates = random.normal(size=(500, 2))
    y = follow_up(covariates @ [0.5, -1], 0.4, random, years=True)
    risk, expected = np.exp(covariates @ partial_likelihood(y, covariates)[0].params), np.zeros(500)
    for time in y.time[y.event]:
        at_risk = risk * ((y.entry < time) & (time <= y.time))
        expected += at_risk / at_risk.sum()
    ((_, null),) = ArrayTest(y, covariates).study.blocks
    assert null.residual[:, 0] == pytest.approx(y.event - expected, abs=1e-3)


def test_a_polygenic_prediction_is_an_offset():
    study, random = small_study(3, n=4000, n_variants=30), np.random.default_rng(0)
    burden, prediction = study.genotypes.sum(axis=1), random.normal(size=4000)
    y = follow_up(prediction + burden, 0.3, random)
    exact = PHReg(y.time, burden[:, None], y.event * 1, entry=y.entry, offset=prediction).fit()
    found, without = (
        ArrayTest(y, predictions=given).test(study.genotypes, methods="burden").effect.iloc[0]
        for given in ({"y": prediction}, None)
    )
    assert np.log(found) == pytest.approx(exact.params[0], abs=exact.bse[0] / 3)
    assert np.log(without) != pytest.approx(exact.params[0], abs=exact.bse[0] / 3)


@given(st.integers(0, 10**6))
def test_only_the_order_of_the_times_matters(seed):
    random = np.random.default_rng(seed)
    y, genotypes = follow_up(np.zeros(300), 0.3, random), random.random((300, 4)) < 0.05
    stretched = TimeToEvent(y.time**3, y.event * 1.0, y.entry**3)
    assert fit_gene(genotypes, stretched, methods="burden").p_value == fit_gene(genotypes, y, methods="burden").p_value


def test_the_conjugate_evidence_is_its_integral():
    events, expected, guess = 7, 2.5, 2.5 * np.e
    prior = stats.gamma(2, scale=np.e / 2)
    exact = integrate.quad(lambda ratio: ratio**events * np.exp(expected * (1 - ratio)) * prior.pdf(ratio), 0, 50)[0]
    found = GammaEvidence(1.0, False).log_bf(np.array([30, events - expected, expected, guess]), np.array(0.5))
    assert found == pytest.approx(np.log(exact))


def test_every_method_finds_a_gene_and_a_rare_event_is_nearly_a_rare_disease():
    cohort, random = Cohort(30_000, max_af=0.002), np.random.default_rng(0)
    gene = cohort.gene(0, 120)
    event = random.random(30_000) < 0.01 * np.exp(
        gene.genotypes @ np.where(gene.consequence == "pLoF", 3, 1.2).clip(max=3)
    )
    arguments = gene.genotypes, gene.consequence, gene.scores
    timed, binary = (
        ArrayTest(y).test(*arguments, methods=list(METHODS), leave_one_out=True).iloc[0]
        for y in (TimeToEvent(np.ones(30_000), event), event)
    )
    for name in METHODS:
        assert timed[f"{name}.neg_log10_p"] > 3, name
        # The null distribution lets a person have two events, which errs on the safe side.
        assert 0.7 < timed[f"{name}.neg_log10_p"] / binary[f"{name}.neg_log10_p"] < 1.05, name


@pytest.mark.parametrize(("share", "frailty"), [(0.01, 0), (0.2, 0), (0.9, 0), (0.5, 2)])
def test_null_genes_keep_their_size(share, frailty):
    cohort, random = Cohort(8000, mean_variants=15, max_af=0.003), np.random.default_rng(0)
    y = {
        f"y{i}": follow_up(background(cohort) + frailty * random.normal(size=8000), share, random, years=i % 2)
        for i in range(20)
    }
    for _, values in p_values(ArrayTest(y, cohort.covariates), map(cohort.gene, range(60)), QUICK_METHODS).items():
        assert_size(values.dropna(), (0.05, 0.01, 1e-3))


def test_relatives_are_allowed_for():
    random, pedigree = np.random.default_rng(0), Pedigree.of({"four siblings": 900})
    genes = pedigree.genes(1200, random)
    y = {f"y{i}": follow_up(3 * row, 0.5, random) for i, row in enumerate(pedigree.liabilities(8, random))}
    assert_size(
        p_values(ArrayTest(y, kinship=inferred(genes).matrix / 2), genes[:300], ["burden"]).burden, (0.05, 0.01)
    )
    assert (p_values(ArrayTest(y), genes[:300], ["burden"]).burden < 0.05).mean() > 0.07


@pytest.mark.parametrize(
    ("time", "event", "entry", "message"),
    [
        (-1, 1, 0, "in cad, 1 people have a negative time, such as -1"),
        (5, 2, 0, "an event that is not 0 or 1, such as 2"),
        (5, 1, 6, "a time before their entry"),
        (np.inf, 0, 0, "cad has infinite values"),
    ],
)
def test_impossible_values_are_refused_by_name(time, event, entry, message):
    columns = np.arange(1.0, 50), np.ones(49), np.zeros(49)
    with pytest.raises(ValueError, match=message):
        ArrayTest({"cad": TimeToEvent(*map(np.append, columns, (time, event, entry)))})


def test_bayesrvat_is_calibrated_where_a_few_events_make_the_likelihood_steep():
    cohort, random = Cohort(5000, mean_variants=15, max_af=0.005), np.random.default_rng(0)
    y = {f"y{i}": follow_up(background(cohort), 0.01, random) for i in range(32)}
    found = p_values(ArrayTest(y, cohort.covariates), map(cohort.gene, range(200)), ["bayesrvat"]).bayesrvat
    assert found.min() > 1e-3 / len(found)
