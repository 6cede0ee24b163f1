"""The calls on a MatrixTable."""

from collections.abc import Sequence
from typing import Any

import hail as hl

from .engine.analysis import Analysis
from .engine.pipeline import Options
from .failures import require
from .methods import DEFAULT_METHODS, BayesRVAT, MethodChoice, choose_methods
from .spark.arguments import Inputs, require_spark
from .spark.pipeline import carrier_burdens, gene_results


def gene_test(
    gene: Any,
    y: Any,
    x: Any,
    covariates: Any = (),
    consequence: Any = None,
    scores: Any = None,
    *,
    methods: MethodChoice = DEFAULT_METHODS,
    max_af: float | str | Sequence[float | str] = 0.001,
    inheritance: str = "additive",
    interaction: Any = None,
    af: Any = None,
    rank_normalize: bool = True,
    quantitative: Sequence[str] = (),
    rescale_scores: bool = True,
    score_scaling: Any = None,
    weights: Any = None,
    prior_effect: Any = None,
    condition_on: Sequence[str] = (),
    loco: str | None = None,
    loco_ids: Any = None,
    kinship: Any = "auto",
    learn_priors: bool = False,
    priors: Any = None,
    details_below: float = 1.0,
    leave_one_out: bool = False,
    seed: int = 0,
) -> hl.Table:
    """Test each gene's rare variants for association with each trait.

    Example::

        results = gene_test(
            gene=mt.gene_id,
            y={"ldl": mt.ldl, "t2d": mt.t2d},
            x=mt.GT,
            covariates=[mt.age, mt.sex, mt.pcs],
            consequence=mt.consequence,
            scores={"cadd": mt.cadd, "sift": -mt.sift},
        )

    Every expression comes from one MatrixTable, which has the row fields `locus` and `alleles`. A multi-allelic row, a
    variant twice in one gene, and a sample key twice are refused. Hail must use its Spark backend.

    Parameters
    ----------
    gene
        Row: a string, or a struct of strings that becomes the key. The first field is the gene, and any others but
        `gene_symbol` are its mask. A row without a gene is left out. A variant with a row in each of several genes
        (`explode_rows`) is tested in each, with that row's annotations.
    y
        Column: one expression, named after its field; a dict of them; or a struct. Booleans, and numbers with two
        values, are binary, and the higher is the case. A `TimeToEvent` gets Cox's model. A person whose value is
        missing or NaN is left out of that trait only. An infinite trait, covariate or score is refused.
    x
        Entry: a call or a dosage. Or the `carriers` row field of `sparsify`. A dosage under 0.1 is imputation noise and
        counts as 0, and one outside [0, 2] is refused. Missing calls and filtered entries are corrected for. A haploid
        call is two copies, in the tests, the counts and the frequency. Two other entry fields are read, unless you drop
        them. A call whose `FT` failed is missing; `FT` is text ("PASS"), a set of filters, or a boolean (true passes).
        A dosage is doubled where `GT` is haploid, unless `x` is computed from `GT`.
    covariates
        Column: numbers, booleans, strings (categories) and arrays of numbers. The intercept is always there. Constant
        and collinear ones are dropped, and a person with a missing one is left out.
    consequence
        Row: ``pLoF``, ``missense`` or ``other`` in any letter case, a Genebass class (``LC`` is missense) or a VEP
        term. Synonymous, non-coding and missing ones are left out, and an unknown one is refused. Without it, as for
        non-coding sets, the default methods are ``series`` and ``bf``, and ``bayesrvat``, ``plof``, ``acat_conseq`` and
        ``acat_multi`` cannot run.
    scores
        Row: numbers by name, in which higher is more harmful. A missing score counts as the least harmful, and a
        constant one has no effect.
    methods
        Names, or settings such as ``BayesRVAT(...)``. docs/methods.md lists them. ``["bayesrvat", "skat"]`` is the
        optimal test of the BayesRVAT paper.
    max_af
        The highest ALT frequency tested, inclusive, among the current columns that have a call. Up to ten, as in
        ``[0.01, 0.001, "singleton"]``, each get a row, and the key gains the string `max_af`. A singleton has one
        carrier.
    inheritance
        ``"recessive"`` tests the people with both copies of the gene hit. `allele_count` then counts people, effects
        are those of having both copies hit, also where a plot says "per allele", and `variants` has no `n_homozygotes`.
        Phase is ignored where there is an entry field `PS` or `PID`, since a caller's phase sets seldom span a gene.
    interaction
        Column: a number, a boolean or two labels, which is adjusted for. The struct `interaction` tests a difference in
        effect by it.
    af
        Row: an outside frequency, used in place of the cohort's wherever it is above 0. An ALT allele that is the
        cohort's major one stays common.
    rank_normalize
        Whether quantitative traits get the rank-normal transform. Without it, a test is calibrated only if the
        residuals are normal.
    quantitative
        Names of traits that are quantitative although their values, such as 0, 1, 2, look like case codes.
    rescale_scores
        Whether scores become phred-scaled ranks. If not, they must lie in [0, 1].
    score_scaling
        An earlier result's `score_scaling`, so that runs split by chromosome or gene agree with one run.
    weights
        Row: the weights of ``burden``, ``skat``, ``skat_o`` and ``acat_v``, in place of Beta(1, 25).
    prior_effect
        Row: a variant's effect in a discovery study of other people, such as ``beta * pip`` from its `variants`.
        `p_value` becomes that of the method ``replication``, a one-sided burden test with these weights, except in a
        gene that has none. ``bf`` centres each variant's prior on its effect, and keeps it to that sign. The other
        methods' own P values stay two-sided.
    condition_on
        Variants to adjust for, common or rare, as ``"1:123:A:G"``. They must be among the rows, with or without a gene.
        Their dosages become covariates for every gene of the call, with the mean for a missing call, and they are not
        tested. From kept carriers, a common one needs the `always_keep` of `sparsify`.
    loco
        REGENIE's step 1 ``_pred.list``, which must name the traits. Its files may be gzipped, and one beside the list
        is taken first. A quantitative trait is adjusted for the covariates and scaled to unit variance, and the
        prediction is subtracted, as in REGENIE. It is an offset for a binary trait or a time to an event, and a
        covariate for a heavily tied trait. A person without one is left out of that trait; if that is most people, the
        run is refused. X and Y use row 23, and a gene that is mitochondrial or on two chromosomes is refused. Each
        chromosome has its own null models, so for hundreds of traits run one chromosome at a time.
    loco_ids
        Column: each person's ``FID_IID``. The default is the field `fam_id` with the key, or else the key alone.
    kinship
        ``"auto"`` finds relatives by their very rare alleles, and None takes people as unrelated. Or the Table of
        `infer_kinship` or ``hl.pc_relate``, or a file that the module ``hail_bayesrvat.formats.kinship`` reads.
    learn_priors
        Whether ``series`` learns its priors from the study's own hits, on odd chromosomes and X for the even ones and
        the reverse. It costs one more pass over the carriers.
    priors
        An earlier result's `learned_priors`, or the path of its results.parquet. Or the fields of `SeriesPriors`, as in
        ``{"scores": {"cadd": 2, "sift": -1}, "architectures": {"missense series": 0.2}}``.
    details_below
        The effects, `ais`, `weights`, `variants`, and the `log10_bf` and `architecture` of ``series`` are worked out
        only where `p_value` is at most this.
    leave_one_out
        Whether each of `variants` gets the gene's `neg_log10_p_without` it. The 12 most influential are really dropped.
        For the rest, ``bayesrvat`` holds its weights, ``series`` and ``bf`` take the variant's part from their
        statistics, and the other methods are fitted again.
    seed
        Of the quasi-random draws and the sampler. Given the same score scaling, relatives and priors, a result does not
        depend on partitions, cores, or the run's other genes and traits, beyond about 1e-5 of `neg_log10_p`.

    Returns
    -------
    A Table with a row for each gene and `phenotype`. It is already computed, into Hail's temporary folder: `write` it
    to keep it. What is not known is missing, never NaN.

    - `status` (str): "ok", "no_variants", "no_carriers", "too_few_cases" (under 10 cases or controls),
      "null_model_failed" (a constant trait, or one that the covariates separate) or "failed: ..." (a numerical failure
      in this row)
    - `interval` (interval<locus>): from the gene's first row to its last
    - `n_samples`, `n_cases` (int32): with the trait and all covariates. The other counts are among these people
    - `n_variants`, `n_carriers`, `n_case_carriers` (int32), and `allele_count` (int32, or float64 for dosages)
    - `carriers_by_consequence` (dict<str, struct{n_carriers, n_cases}>): a person with two classes is in both
    - `p_value`, `neg_log10_p` (float64): the Cauchy combination of the methods
    - `gene_p_value`, `gene_neg_log10_p` (float64): that of the gene's masks and cut-offs, less a mask named
      "synonymous" or "syn". If any gene has over 64 masks, each mask counts as a gene
    - `effect`, `effect_lower`, `effect_upper` (float64): per allele of any of the row's variants, with a 95% interval
    - `effect_unit` (str): "odds ratio", "hazard ratio", "SD" or "trait units". Every `beta` of the row is in it too, or
      is the ratio's logarithm
    - `effect_by_consequence` (dict<str, struct{effect, lower, upper}>)
    - `variants` (array<struct>): `locus`, `alleles`, `consequence`, `af`, `allele_count`, `case_allele_count` and
      `n_homozygotes`; the variant's own `beta`, `standard_error`, `p_value` and `neg_log10_p`; BayesRVAT's `burden` of
      one copy; `pip` (see `Series`) and `bf_pip` (see `BayesFactor`)

    Each method has a struct with its own `p_value` and `neg_log10_p`, and these fields:

    - `series`: `log10_bf`, and `architecture`, a posterior probability for each
    - `bayesrvat`: `log_likelihood_ratio`; `beta`, `standard_error`, `beta_lower` and `beta_upper`; the pLoF carriers'
      own `lof_effect` per allele, `lof_effect_lower` and `lof_effect_upper`; `converged`; and by annotation `ais`, and
      `weights` with `mean` and `sd`
    - `bf`: `log10_bf` (averaged over models), `log10_bf_selected` and `n_selected`
    - `plof`, `burden`, `replication`: `beta` per allele of mean weight, and `standard_error`. The struct is missing
      where there is no such allele
    - `skat`: `q`. `skat_o`: `rho`, the burden's share in the best of seven mixes
    - `interaction`, which takes no part in the row's `p_value`: its P is the Cauchy combination for all alleles and for
      the pLoF ones, and is missing if the carriers do not differ in the covariate. `joint_p_value` and
      `joint_neg_log10_p` add the main effect, by Fisher's method. `groups` has each group's `n_carriers`, `effect`,
      `lower` and `upper`, and for pLoF alleles `lof_effect` and so on. A continuous covariate is cut at its median

    The globals are `version`, `format_version`, `seed`, `settings` (JSON), `score_scaling`, `prior_weights`,
    `learned_priors`, `relatives` (the number of pairs of each degree), `phenotypes` (each one's kind, status, counts,
    `variance_component`, and `resemblance` of relatives, which is a heritability on the observed scale), and
    `samples_left_out` and `variants_left_out`, by reason.

    Raises
    ------
    ValueError
        For bad input, or if no variant or no person is left. Also beyond 10,000 traits, 500 covariate columns, 250
        scores or 2,000,000 genes; and for a gene with over 200,000 variants, 5,000,000 carried genotypes or 400,000,000
        missing calls. All but the refusals about genotypes come before these are read.
    OSError
        For a full disk or a damaged input.
    KeyboardInterrupt
        After Ctrl-C or a notebook's stop button, which cancels all of the session's Spark jobs. However a call ends,
        its files and caches are released. Spark removes its shuffle files later, when Java collects garbage.
    """
    require_spark()
    inputs = Inputs.of(
        gene,
        y,
        x,
        covariates,
        consequence,
        scores,
        loco_ids,
        interaction,
        af=af,
        weights=weights,
        prior_effect=prior_effect,
    )
    chosen = choose_methods(methods, has_consequence=consequence is not None, has_prior_effect=prior_effect is not None)
    options = Options(
        max_af,
        rank_normalize,
        rescale_scores,
        _names(quantitative),
        condition_on,
        loco,
        score_scaling,
        kinship,
        learn_priors,
        priors,
        inheritance,
        next(iter(inputs.modifier), None),
    )
    return gene_results(inputs, Analysis(chosen, seed, details_below, leave_one_out), options)


def burden_scores(
    gene: Any,
    y: Any,
    x: Any,
    covariates: Any = (),
    consequence: Any = None,
    scores: Any = None,
    *,
    methods: MethodChoice = "bayesrvat",
    max_af: float = 0.001,
    af: Any = None,
    rank_normalize: bool = True,
    quantitative: Sequence[str] = (),
    rescale_scores: bool = True,
    score_scaling: Any = None,
    condition_on: Sequence[str] = (),
    loco: str | None = None,
    loco_ids: Any = None,
    kinship: Any = "auto",
    seed: int = 0,
) -> hl.Table:
    """Each carrier's posterior BayesRVAT burden, from the arguments of `gene_test`.

    Example::

        hit = mt.filter_rows(mt.gene_id == "APOB")
        people = burden_scores(hit.gene_id, hit.ldl, hit.GT, consequence=hit.consequence)
        mt = mt.annotate_cols(burden=people[hl.str("APOB"), hl.str("ldl"), mt.s].burden)

    The scores were fitted to the trait, so testing them against it again is circular. With `scores`, pass the scan's
    `score_scaling` to get the fit that the scan made, and likewise its `kinship`. They are individual-level data.

    Returns
    -------
    A computed Table keyed by gene, `phenotype` and the column key, with a row for each carrier who has the trait:

    - `burden` (float64): the posterior mean, from 0 to 1. A non-carrier's would be 0.0025
    - `ais` (dict<str, float64>): the fall in burden with each annotation at its baseline
    - `consequence` (str): the most severe class that the person carries
    - `y` (float64): the trait's value
    """
    require_spark()
    inputs = Inputs.of(gene, y, x, covariates, consequence, scores, loco_ids, af=af)
    chosen = choose_methods(methods, has_consequence=consequence is not None)
    chosen = tuple(method for method in chosen if isinstance(method, BayesRVAT))
    require(bool(chosen), "methods: burden scores come from bayesrvat, which is not among them.")
    options = Options(
        max_af, rank_normalize, rescale_scores, _names(quantitative), condition_on, loco, score_scaling, kinship
    )
    return carrier_burdens(inputs, Analysis(chosen, seed), options)


def _names(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
