from itertools import product

import numpy as np
import pytest
from scipy import special, stats

from hail_bayesrvat import ArrayTest, fit_gene
from hail_bayesrvat.data.segments import Segments
from hail_bayesrvat.methods import DEFAULT_METHODS, Series, SeriesPriors
from hail_bayesrvat.methods.series.priors import agreement
from hail_bayesrvat.simulate import Cohort
from tests.oracles import small_study
from validation.designs import results_of
from validation.estimates import PIP_DESIGNS, planted_pips
from validation.measured import bridges_p_values


def only(architecture):
    return Series(SeriesPriors(architectures={architecture: 1e30}), gene_prior=0.3)


@pytest.mark.parametrize("binary", [False, True])
def test_the_bayes_factor_and_pips_are_those_of_every_set_of_acting_variants(binary):
    """The model as docs/methods.md states it, where any of n variants acts with chance 1.5 / (n + 3)."""
    random, n = np.random.default_rng(0), 4000
    genotypes = np.repeat(np.vstack([np.eye(5), np.zeros(5)]), [1, 3, 6, 12, 20, n - 42], axis=0)
    shift = genotypes @ [0, 0, 1.2, 0, 0.5]
    y = random.random(n) < special.expit(2 * shift - 2) if binary else shift + random.normal(size=n)
    sizes = (6 if binary else 3) / 2.0 ** np.arange(7)
    effects = np.concatenate([sizes, -sizes])
    if binary:
        ratios = [
            stats.bernoulli.pmf(y, special.expit(special.logit(y.mean()) + b)) / stats.bernoulli.pmf(y, y.mean())
            for b in effects
        ]
    else:
        ratios = [
            stats.norm.pdf(stats.zscore(y, ddof=1) - b) / stats.norm.pdf(stats.zscore(y, ddof=1)) for b in effects
        ]
    own = np.array([[ratio[held].prod() for held in genotypes.T > 0] for ratio in ratios])
    near = np.select([np.outer(1 / effects, effects) == factor for factor in (1, 2, 0.5)], [4, 1, 1])
    acting = (0.995 * near / near.sum(axis=1, keepdims=True) + 0.005 / 14) @ own
    models, chance = np.array(list(product([0, 1], repeat=5))), 1.5 / 8
    joint = np.where(models[:, None], chance * acting, 1 - chance).prod(axis=2).mean(axis=1)

    fit = fit_gene(genotypes, y, methods=only("few"), rank_normalize=False)
    assert fit["series.log10_bf"] == pytest.approx(np.log10(joint.sum()), abs=0.03)
    assert fit["variants.pip"] == pytest.approx(0.3 * joint @ models / (0.3 * joint.sum() + 0.7), abs=0.01)
    assert fit["series.architecture"]["few"] == pytest.approx(1)


@pytest.mark.parametrize("z", [0.7, 2, 2.6, 3.5, -5, 6.5, 12])
def test_one_variants_p_is_the_normal_tail(z):
    carrier, y = np.arange(20_000) < 40, stats.zscore(np.random.default_rng(0).normal(size=20_000))
    y = y + carrier * (z / np.sqrt(40) - y[carrier].mean())
    fit = fit_gene(carrier[:, None], y, methods=["series", "burden"], rank_normalize=False)
    # Beyond 1e-12 it gives way to the bound 1 / BF.
    assert fit["series.neg_log10_p"] == pytest.approx(fit["burden.neg_log10_p"], abs=0.08, rel=0.15 * (z > 7))
    assert fit["series.neg_log10_p"] < fit["burden.neg_log10_p"] + 0.08


@pytest.mark.parametrize("cases", [2, 4, 7])
def test_one_variants_p_in_a_rare_disease_is_the_exact_mid_p(cases):
    y = (np.arange(50_000) < cases) | (np.arange(50_000) >= 49_500 + cases)
    exact = stats.hypergeom(50_000, 500, 30)
    fit = fit_gene((np.arange(50_000) < 30)[:, None], y, methods="series")
    assert fit.p_value == pytest.approx(exact.sf(cases) + exact.pmf(cases) / 2, rel=0.25)


def test_carriers_who_are_much_of_the_cohort_lose_no_evidence_to_the_intercept():
    random, genotypes = np.random.default_rng(0), np.repeat(np.eye(4)[:, :3], [150, 150, 150, 550], axis=0)
    y = stats.zscore(random.normal(size=1000))
    y += genotypes.any(axis=1) * (0.16 - y[:450].mean()) * 1000 / 550
    fit = fit_gene(genotypes, y, methods=[only("all"), "burden"], rank_normalize=False)
    # Sums that are taken as independent would give 3.1 in place of 5.3.
    assert fit["series.neg_log10_p"] == pytest.approx(fit["burden.neg_log10_p"], abs=0.4)


@pytest.mark.parametrize(
    ("effects", "expected"),
    [
        (lambda kind, index: 1.0 * (kind == "pLoF"), {"pLoF only", "pLoF, weak missense"}),
        (lambda kind, index: 0.5 * (kind == "missense"), {"all missense"}),
        (lambda kind, index: 0.5 + 0 * index, {"all"}),
        (lambda kind, index: 1.5 * (index % 5 == 0) * (-1) ** index, {"mixed signs"}),
    ],
)
def test_it_names_the_architecture(effects, expected):
    study = small_study(1, n=20_000, n_variants=80, most=30)
    study.y = study.y + study.genotypes @ effects(study.consequence, np.arange(80))
    found = study.fit("series")["series.architecture"]
    assert sum(found.values()) == pytest.approx(1)
    assert sum(found[name] for name in expected) > 0.8


def test_scores_help_where_they_mark_the_acting_variants_and_priors_can_turn_them():
    study = small_study(2, n=20_000, n_variants=120)
    study.consequence, study.scores = np.full(120, "missense"), {"a": study.scores["a"]}
    study.y = study.y + study.genotypes @ (0.9 * (study.scores["a"] > 0.85))
    marked, ignored = study.fit("series"), study.fit("series", priors={"scores": {}})
    study.scores = {"a": -study.scores["a"]}
    turned, wrong = (study.fit("series", rescale_scores=True, priors={"scores": {"a": sign}}) for sign in (-1, 1))
    assert min(marked.neg_log10_p, turned.neg_log10_p) > max(ignored.neg_log10_p, wrong.neg_log10_p) + 1
    study.scores = {}
    assert study.fit("series").neg_log10_p == pytest.approx(ignored.neg_log10_p, abs=0.1)


def test_the_default_is_the_combination_in_which_series_weighs_most():
    fit = small_study(4, 0.6).fit(DEFAULT_METHODS)
    scores = stats.cauchy.isf([fit[f"{name}.p_value"] for name in ("series", "bayesrvat", "bf")])
    assert fit.p_value == pytest.approx(stats.cauchy.sf(np.average(scores, weights=[20, 1, 1])))


def test_identical_variants_share_their_pip_and_confident_dosages_count():
    study = small_study(3, n_variants=6, most=30)
    study.genotypes = study.genotypes[:, ::-1]  # the commonest first
    study.y = study.y + 1.6 * study.genotypes[:, 0]
    plain = fit_gene(study.genotypes, study.y, study.covariates, methods="series")
    twice = fit_gene(study.genotypes[:, [0, 0, 0, 1, 2, 3, 4, 5]] * 0.9, study.y, study.covariates, methods="series")
    assert plain["variants.pip"][0] > 0.95
    assert twice.neg_log10_p == pytest.approx(plain.neg_log10_p, abs=0.3)
    assert twice["variants.pip"][:3] == pytest.approx([twice["variants.pip"][0]] * 3, abs=0.02)
    assert 0.33 < twice["variants.pip"][0] < 0.6


def test_pips_allow_for_no_effect_and_for_few_acting():
    random = np.random.default_rng(0)
    assert (planted_pips(PIP_DESIGNS["null"], 40, random).pip > 0.5).sum() < 4
    # One gene that is taken for a series gives several false PIPs, so the sparse design needs more genes.
    for name, n_genes in (("two of 100", 200), ("80%", 20), ("series", 20)):
        found = planted_pips(PIP_DESIGNS[name], n_genes, random)
        assert found.acts[found.pip > 0.5].mean() >= 0.6, name


def test_priors_are_learned_on_the_other_chromosomes():
    """The score `a` marks the acting variants on odd chromosomes, and the low values of `b` on even ones."""
    cohort, random = Cohort(30_000, n_scores=0), np.random.default_rng(0)
    genes, y = [cohort.gene(number, 100) for number in range(24)], random.normal(size=30_000)
    for number, gene in enumerate(genes):
        gene.scores.update(zip("abc", random.normal(size=(3, 100)), strict=True))
        y += gene.genotypes @ ((gene.scores["a"] > 1 if number % 2 else gene.scores["b"] < -1) * 1.0)
    test, options = ArrayTest(y), {"methods": "series", "chromosome": np.repeat(np.arange(24) % 2 + 2, 100)}
    found = results_of(test, genes, learn_priors=True, **options)
    learned = found.attrs["learned_priors"]
    assert np.sign(list(learned["even"]["scores"].values())).tolist() == [1, 0, 0]
    assert np.sign(list(learned["odd"]["scores"].values())).tolist() == [0, -1, 0]
    assert learned["odd"]["architectures"]["missense series"] > 0.1
    assert results_of(test, genes, priors=learned, **options).p_value.tolist() == found.p_value.tolist()


def test_a_null_study_keeps_the_default_priors():
    cohort = Cohort(5000, mean_variants=20, max_af=0.005)
    genes, test = (
        [cohort.gene(number, 20) for number in range(200)],
        ArrayTest(np.random.default_rng(0).normal(size=5000)),
    )
    found = results_of(
        test, genes, methods="series", learn_priors=True, chromosome=np.arange(4000) // 20, details_below=0
    )
    for fold in found.attrs["learned_priors"].values():
        assert fold["scores"] is None
    again = results_of(
        test, genes, methods="series", priors=found.attrs["learned_priors"], chromosome=np.arange(4000) // 20
    )
    assert again.p_value.tolist() == found.p_value.tolist()


def test_scores_that_agree_outweigh_useless_and_reversed_ones():
    random = np.random.default_rng(0)
    harm, noise = random.normal(size=300), random.normal(size=(9, 300))
    scores = np.column_stack([*(harm + noise[:3]), -harm + noise[3], *noise[4:]])
    weights = agreement(Segments(np.array([0, 300])), scores, np.ones(300, bool), np.ones(9, bool))[0]
    leading = np.linalg.eigh(np.corrcoef(scores.T))[1][:, -1]
    assert weights[:3] == pytest.approx(np.abs(leading[:3]) / np.abs(leading[:3]).max(), abs=0.1)
    assert weights[3:].max() < 0.25


def test_useless_scores_cost_little():
    cohort, random, found = Cohort(30_000, n_scores=0), np.random.default_rng(0), []
    for gene in (cohort.gene(number, 300) for number in range(8)):
        harm, noise = random.normal(size=300), random.normal(size=(12, 300))
        test = ArrayTest(random.normal(size=30_000) + gene.genotypes @ (harm > 1) * 0.5)
        good, useless = (
            dict(zip("ab", harm + noise[:2] / 2, strict=True)),
            dict(zip("cdefghijkl", noise[2:], strict=True)),
        )
        runs = ((good, None), (good | useless, None), (good | useless, {"scores": dict.fromkeys(good | useless, 1)}))
        found.append(
            [
                test.test(gene.genotypes, None, own, methods="series", priors=priors).neg_log10_p.iloc[0]
                for own, priors in runs
            ]
        )
    good, by_agreement, alike = np.sum(found, axis=0)
    assert good - by_agreement < (good - alike) / 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"scores": {"cadd": 1}}}, "cadd"),
        ({"priors": {"architectures": {"few": -1}}}, "positive"),
        ({"priors": {"a": 1}}, "learned_priors"),
        ({"priors": {"scores": {}}, "learn_priors": True}, "not both"),
        ({"learn_priors": True}, "chromosome"),
    ],
)
def test_bad_priors_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        small_study(0).fit("series", **options)


def test_bridges_gives_the_five_known_genes(shared_data):
    found = bridges_p_values(shared_data).default
    assert set(found.index[found < 2.5e-6]) == {"ATM", "BRCA1", "BRCA2", "CHEK2", "PALB2"}
