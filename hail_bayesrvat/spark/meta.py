"""Summaries of a MatrixTable, and the meta-analysis of several cohorts' summaries."""

import os
from collections.abc import Sequence
from typing import Any

import hail as hl

from ..engine.analysis import Analysis
from ..engine.pipeline import Options
from ..formats import Annotations, read_annotations, with_masks
from ..formats.masks import key_of, symbols_by_gene, with_known_labels
from ..formats.matching import MIN_MATCH
from ..meta import summarizing
from ..meta.pipeline import Folder, Summaries
from ..meta.summaries import Cohort, new_folder
from ..methods import DEFAULT_METHODS, MethodChoice, choose_methods
from .arguments import Inputs, require_spark
from .jobs import progress
from .people import People
from .pipeline import as_table, evaluated, request_of
from .session import Workspace
from .source import source_for
from .workers import SparkWorkers, require_on_executors


def summarize(
    gene: Any,
    y: Any,
    x: Any,
    covariates: Any = (),
    consequence: Any = None,
    scores: Any = None,
    *,
    path: Folder,
    cohort: str | None = None,
    overwrite: bool = False,
    max_af: float = summarizing.DEFAULT_MAX_AF,
    af: Any = None,
    weights: Any = None,
    rank_normalize: bool = True,
    quantitative: Sequence[str] = (),
    condition_on: Sequence[str] = (),
    loco: str | None = None,
    loco_ids: Any = None,
    kinship: Any = "auto",
    seed: int = 0,
) -> None:
    """Write what `meta_analyze` needs of one cohort, with no sample ids, from the arguments of `gene_test`.

    Example::

        summarize(mt.gene_id, mt.ldl, mt.GT, [mt.age, mt.pcs], mt.consequence, path="summaries/ukb")

    Parameters
    ----------
    path
        A new folder. With `overwrite`, it may be one of earlier summaries.
    cohort
        Its name in the results. The default is the folder's.
    max_af
        The highest ALT frequency that a meta-analysis can test. Keep it well above that: a variant that is rare in
        all the cohorts together may be commoner in one.

    Notes
    -----
    Summaries are not anonymous: a singleton's score is one person's residual, and counts go down to 1. The module
    ``hail_bayesrvat.meta.summaries`` describes the files.
    """
    require_spark()
    inputs = Inputs.of(gene, y, x, covariates, consequence, scores, loco_ids, af=af, weights=weights)
    names = [quantitative] if isinstance(quantitative, str) else list(quantitative)
    options = Options(max_af, rank_normalize, quantitative=names, condition_on=condition_on, loco=loco, kinship=kinship)
    name = summarizing.cohort_name(cohort, path := os.fspath(path).rstrip("/"))
    with new_folder(path, overwrite=overwrite) as folder:
        write_summaries(inputs, options, seed, folder, name)


def write_summaries(inputs: Inputs, options: Options, seed: int, folder: str, name: str, symbols: Any = None) -> Cohort:
    request = request_of(inputs, summarizing.analysis_for(seed), options)
    with Workspace() as workspace:
        workers, people = SparkWorkers(workspace), People(inputs, workspace)
        source = source_for(inputs, people, workers, options.highest_af)
        return summarizing.summarize(request, source, people, workers, folder, name, symbols)


def meta_analyze(
    summaries: Sequence[Folder],
    annotations: Annotations | Folder | None = None,
    *,
    masks: Folder | None = None,
    phenotypes: Sequence[str] | None = None,
    methods: MethodChoice = DEFAULT_METHODS,
    max_af: float | str | Sequence[float | str] = 0.001,
    rescale_scores: bool = True,
    score_scaling: Any = None,
    learn_priors: bool = False,
    priors: Any = None,
    details_below: float = 1.0,
    leave_one_out: bool = False,
    seed: int = 0,
) -> hl.Table:
    """Test each gene in several cohorts together, from their summaries.

    Example::

        results = meta_analyze(["summaries/ukb", "summaries/aou"], max_af=[0.001, "singleton"])

    Parameters
    ----------
    summaries
        The folders that `summarize` wrote. The executors must be able to read them.
    annotations
        In place of the summaries' own: a file, or what ``formats.read_annotations`` gives.
    masks
        REGENIE's file of masks.
    phenotypes
        The traits to test. The default is all.

    The others are those of `gene_test`. Frequencies are over the cohorts together.

    Returns
    -------
    The Table of `gene_test`, with the struct `heterogeneity`: the `p_value` and `neg_log10_p` of the cohorts' effects
    being equal, and `cohorts`, a dict of each one's carriers and effects.

    Its P is the Cauchy combination for all tested alleles and for the pLoF ones, each by Cochran's Q or, for a trait
    with cases, a likelihood ratio. It takes no part in the row's `p_value`. Each of `cohorts` has `n_carriers`,
    `effect`, `lower` and `upper`, and for pLoF alleles `lof_effect` and so on; `min_count` hides them. The global
    `cohorts` describes the cohorts.

    Notes
    -----
    - Contigs match in any spelling, indels in any length, and Ensembl ids without their version. A substitution with
      REF and ALT swapped is matched, with a warning, if it is rare in both cohorts.
    - A variant above one cohort's `max_af`, or whose ALT is the major allele there, is analysed in the rest. Its
      frequency still counts that cohort.
    - A trait or a gene that a cohort lacks is analysed in the rest, with a warning, and `n_samples` counts those. If no
      cohort has both, the status is "not_measured".
    - A variant has the annotations of the largest cohort that has it. A score is used only if all cohorts have it.
    - Where new annotations join variants of two summarised genes, their covariance is not known, so a cohort gives only
      the larger part, with a warning.
    - Genes that are named differently, and different masks, are refused unless you give `annotations` or `masks`.
    - Also refused are different builds, a trait of two kinds or units, over 200 cohorts, a `max_af` above a cohort's,
      and one cohort twice, which is known by its allele counts. So are cohorts whose shared people or relatives add
      over 2% to the variance. That takes some hundreds of genes to see: with few it is missed, and P is too small.
    """
    require_spark()
    given = {"rescale_scores": rescale_scores, "score_scaling": score_scaling, "learn_priors": learn_priors}
    options = evaluated(Options(max_af, priors=priors, **given))  # type: ignore[arg-type]
    found, key = Summaries.read(summaries, [phenotypes] if isinstance(phenotypes, str) else phenotypes, options), None
    if annotations is None:
        annotations, key = found.annotations(masks=masks is None)
    elif not isinstance(annotations, Annotations):
        annotations = read_annotations(os.fspath(annotations))
    if masks is not None:
        if annotations.has_masks:
            raise ValueError(f"masks: {annotations.path} has masks already.")
        annotations, key = with_masks(annotations, os.fspath(masks)), None
    chosen = choose_methods(methods, has_consequence="consequence" in annotations.rows.column_names)
    annotations, key = with_known_labels(annotations, {}), key or key_of(annotations)
    with Workspace() as workspace:
        workers, analysis = SparkWorkers(workspace), Analysis(chosen, seed, details_below, leave_one_out)
        require_on_executors(chosen)
        run = found.prepare(annotations, key, MIN_MATCH, analysis, options, workers)
        with progress("Testing genes"):
            return as_table(run, options.cutoffs, workspace, symbols_by_gene(annotations.rows, key))
