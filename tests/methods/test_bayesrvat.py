from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import special, stats

from hail_bayesrvat import BayesRVAT, Prior
from tests.oracles import integrated_log_ratio, small_study


@pytest.mark.parametrize(
    ("binary", "effect"),
    [
        (False, 0),
        (False, 0.45),
        (False, -0.45),
        (False, 1.5),
        (False, -1.5),
        (True, 0),
        (True, 1),
        (True, -1.2),
        (True, 3),
        (True, -3),
    ],
)
def test_log_likelihood_ratio_is_that_of_a_dense_integral(binary, effect):
    study = small_study(1, effect, binary=binary, intercept=-0.8)
    exact, beta = integrated_log_ratio(study, 6000)
    fit = study.fit("bayesrvat")
    assert fit["bayesrvat.log_likelihood_ratio"] == pytest.approx(exact, abs=0.5 + 0.02 * exact)
    assert fit["bayesrvat.beta"] == pytest.approx(beta, abs=fit["bayesrvat.standard_error"] / 2)
    assert fit["bayesrvat.converged"]


@pytest.mark.parametrize(("binary", "effect"), [(False, 0), (False, 0.15), (True, 0), (True, 0.3)])
def test_so_it_is_where_most_people_are_carriers(binary, effect):
    study = small_study(2, effect, binary=binary, n=500, n_variants=40, intercept=-0.8, most=40)
    exact = integrated_log_ratio(study, 3000)[0]
    assert study.fit("bayesrvat")["bayesrvat.log_likelihood_ratio"] == pytest.approx(exact, abs=0.1 + 0.05 * exact)


@pytest.mark.parametrize("effect", [0, 0.2, 0.6])
def test_p_is_the_cauchy_combination_of_the_priors_burden_tests(effect):
    study = small_study(2, effect)
    weights = study.prior_weights(4000, np.random.default_rng(0))
    columns = np.column_stack([study.y, special.expit(study.genotypes @ study.annotations @ weights - 6)])
    columns -= study.design @ np.linalg.lstsq(study.design, columns)[0]
    columns /= np.linalg.norm(columns, axis=0)
    r, freedom = columns[:, 0] @ columns[:, 1:], len(columns) - np.linalg.matrix_rank(study.design) - 1
    each = stats.f.sf(freedom * r**2 / (1 - r**2), 1, freedom)
    exact = stats.cauchy.sf(stats.cauchy.isf(np.minimum(each, 0.99)).mean())
    assert study.fit("bayesrvat").neg_log10_p == pytest.approx(-np.log10(exact), abs=0.1, rel=0.05)


def test_p_outlives_underflow():
    huge = small_study(2, 15).fit("bayesrvat")
    assert huge.p_value == 0
    assert huge.neg_log10_p == pytest.approx(huge["bayesrvat.log_likelihood_ratio"] / np.log(10), rel=0.01)


def test_weights_and_importance_are_those_of_the_exact_posterior():
    study = small_study(3, 1.5)
    fit = study.fit(BayesRVAT(ais_groups={"scores": ["a", "b"]}))
    carriers = study.genotypes.any(axis=1)
    weights = study.prior_weights(20_000, np.random.default_rng(0))
    genotypes, annotations = study.genotypes[carriers], study.annotations
    burden = special.expit(genotypes @ annotations @ weights - 6)
    beta, x = fit["bayesrvat.beta"], np.full(len(carriers), special.expit(-6))
    x[carriers] = burden.mean(axis=1)
    residual = study.y - study.design @ np.linalg.lstsq(study.design, study.y - beta * x)[0]
    posterior = special.softmax(-np.square(residual[carriers, None] - beta * burden).sum(axis=0) / 2)

    names = ["pLoF", "missense", "other", "rarity", "a", "b"]
    mean = weights @ posterior
    sd = np.sqrt((weights - mean[:, None]) ** 2 @ posterior)
    assert np.all(np.abs([fit["bayesrvat.weights"][name]["mean"] for name in names] - mean) < 0.5 * sd)
    # A mean-field posterior is somewhat too narrow, and never much too wide.
    ratio = np.array([fit["bayesrvat.weights"][name]["sd"] for name in names]) / sd
    assert np.all((ratio > 0.5) & (ratio < 1.25))
    baseline = np.median(annotations, axis=0) * (np.arange(6) >= 3)
    for name, members in [*((name, [name]) for name in names), ("scores", ["a", "b"])]:
        without = special.expit(genotypes @ np.where(np.isin(names, members), baseline, annotations) @ weights - 6)
        assert fit["bayesrvat.ais"][name] == pytest.approx((burden - without).mean(axis=0) @ posterior, abs=0.025)


def test_without_a_signal_the_weights_keep_their_prior():
    weights = small_study(2).fit("bayesrvat")["bayesrvat.weights"]
    assert [weights["pLoF"]["mean"], weights["pLoF"]["sd"]] == pytest.approx([8, 1], rel=0.1)
    assert weights["other"]["sd"] == pytest.approx(2, rel=0.25)


def test_fixed_weights_and_a_linear_aggregation_make_an_ordinary_burden_test():
    study = small_study(4, 0.8)
    fixed = {"pLoF": Prior(1, 0), "missense": (0, 0), "other": (0, 0)}
    method = BayesRVAT(priors=fixed, score_prior=Prior(0, 0), aggregation=lambda load: load * 1)
    fit = study.fit([method, "plof"])
    assert fit["bayesrvat.neg_log10_p"] == pytest.approx(fit["plof.neg_log10_p"], rel=1e-3)
    assert fit["bayesrvat.beta"] == pytest.approx(fit["plof.beta"], rel=0.01)
    assert fit["bayesrvat.standard_error"] == pytest.approx(fit["plof.standard_error"], rel=0.02)


def test_an_aggregation_differentiated_by_autograd_gives_the_written_out_answer():
    study = small_study(5, 1, binary=True)
    ours, theirs = study.fit("bayesrvat"), study.fit(BayesRVAT(aggregation=lambda load: torch.sigmoid(load - 6)))
    assert theirs.neg_log10_p == pytest.approx(ours.neg_log10_p, abs=0.01)
    assert theirs["bayesrvat.ais"] == pytest.approx(ours["bayesrvat.ais"], abs=0.002)


def test_more_importance_samples_change_little():
    study = small_study(6, 1)
    usual, many = study.fit("bayesrvat"), study.fit(BayesRVAT(importance_samples=8192))
    assert usual.neg_log10_p != many.neg_log10_p
    assert usual.neg_log10_p == pytest.approx(many.neg_log10_p, abs=0.1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"priors": {"cadd": (0, 1)}}, "priors"),
        ({"ais_groups": {"a": ["b"]}}, "already name"),
        ({"importance_samples": 2}, "importance_samples"),
        ({"device": "tpu"}, "device"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        small_study(0).fit(BayesRVAT(**settings))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("effect", [0, 1.5])
@pytest.mark.parametrize("kind", ["quantitative", "tied", "binary"])
def test_a_gpu_gives_the_fit_of_the_cpu(kind, effect):
    study = small_study(1, effect, binary=kind == "binary", intercept=-0.8)
    if kind == "tied":
        study = replace(study, y=np.maximum(study.y, np.median(study.y)))
    cpu, gpu = (
        study.fit(BayesRVAT(device=device), rank_normalize=True, leave_one_out=True) for device in ("cpu", "cuda")
    )
    for name in ("neg_log10_p", "bayesrvat.beta", "bayesrvat.ais", "variants.burden", "variants.neg_log10_p_without"):
        assert gpu[name] == pytest.approx(cpu[name], rel=0.02, abs=0.01)
