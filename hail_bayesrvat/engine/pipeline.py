"""The steps of a run, in order. All that can be refused without genotypes is refused before they are read.

1. Check the arguments and the workers.
2. Index the rows without their genotypes: the genes, their spans, and what must be refused.
3. Fit the null models, a few traits at a time, into one file that each machine's workers map into memory. It takes 8
   bytes for each sample and quantitative trait, and 12 or 13 for any other.
4. Read each chunk once. Keep the carriers and missing calls of the variants that pass, on disk, as compressed parts.
5. Find relatives in those variants, and if there are any fit the null models again. Scale the scores. To learn priors,
   pass over the genes once.
6. Cut the genes into batches of equal work, and test each from its pieces of the parts. Rows come out in key order.
7. Nest the flat columns by their dotted names, count failures and small P values, and release the files and caches.

A chunk is some annotated variants of one file, or a Parquet file that Hail's scan wrote. `ArrayTest` has its genes in
memory, and starts at the test of a batch.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ..data.frequency import DEFAULT_MAX_AF, cutoffs_of
from ..data.genome import Variant
from ..data.kinship import pairs_by_degree
from ..data.recessive import INHERITANCES, is_recessive
from ..data.scores import ScoreScale, check_score_names
from ..data.types import Array
from ..failures import require
from ..formats.loco import LocoPredictions, chromosome_of, prediction_files
from ..methods import METHODS, SeriesPriors
from ..methods.interaction import Interaction
from ..null.prepare import Column, NullModels, log, one_thread
from .analysis import Analysis
from .executor import ITEMS, pickled_each, unpickled
from .index import GeneIndex
from .interaction import Modifier, null_models, with_interaction
from .lists import unpack
from .mapped import Stored, map_file
from .nesting import GeneRows
from .priors import check_learning, fold_of, learn_priors, promising_genes, read_priors
from .record import FURTHER_GLOBALS, GLOBALS, read_scaling, result_globals, stored_priors
from .relatives import AUTO, IN_A_RUN, GivenPairs, alleles_in_part, given_pairs, infer_relatives
from .scan import Scan
from .sex import refuse_unadjusted_sex
from .source import PER_VARIANT, Layout, Samples, Source
from .study import Study, cohort_arrays
from .worker import Job, Task, cut
from .workers import Workers

MAX_TRAITS = 10_000
# Rough seconds of one core for a gene, a variant, a carried genotype and a missing call. They only size the batches.
_GENE_COST, _COSTS = 2e-4, np.array([5e-6, 5e-7, 2e-8])
_SHORTEST_BATCH, _LONGEST_BATCH = 0.5, 20
# Carried genotypes and missing calls in one batch. It bounds a worker's memory.
_MOST_ENTRIES = 16_000_000


@dataclass(frozen=True)
class Options:
    """As in `gene_test`."""

    max_af: Any = DEFAULT_MAX_AF
    rank_normalize: bool = True
    rescale_scores: bool = True
    quantitative: Sequence[str] = ()
    condition_on: Sequence[str] = ()
    loco: str | None = None
    score_scaling: Any = None
    kinship: Any = AUTO
    learn_priors: bool = False
    priors: Any = None
    inheritance: str = INHERITANCES[0]
    interaction: str | None = None  # its name

    @property
    def recessive(self) -> bool:
        return is_recessive(self.inheritance)

    @property
    def highest_af(self) -> float:
        return cutoffs_of(self.max_af)[0]

    @property
    def cutoffs(self) -> list[str]:
        return cutoffs_of(self.max_af)[1]


@dataclass(frozen=True)
class Request:
    """A run that has passed the checks that need no data."""

    layout: Layout
    analysis: Analysis
    options: Options
    conditioned: list[Variant]
    loco_files: dict[str, str] | None
    scaling: dict[str, ScoreScale] | None
    pairs: GivenPairs | None
    priors: dict[str, SeriesPriors]
    settings: dict[str, Any]

    @classmethod
    def of(
        cls, layout: Layout, traits: Sequence[str], covariates: Sequence[str], analysis: Analysis, options: Options
    ) -> Self:
        cutoffs_of(options.max_af)
        is_recessive(options.inheritance)
        if options.interaction is not None:
            analysis = replace(analysis, methods=(*analysis.methods, Interaction(options.interaction)))
        check_score_names(layout.score_names)
        for argument in layout.per_variant:
            used = argument == "af" or takes(analysis, argument)
            require(used, f"{argument}: none of the chosen methods uses it. It is for {users_of(argument)}.")
        require(0 < len(traits) <= MAX_TRAITS, f"y: give from 1 to {MAX_TRAITS:,} traits, not {len(traits):,}.")
        unknown = [name for name in options.quantitative if name not in traits]
        require(not unknown, f"quantitative: {unknown} are not among the traits, {list(traits)[:20]}.")
        for method in analysis.methods:
            method.schema(layout.score_names)
        conditioned = layout.genome.parse("condition_on", options.condition_on)
        loco, scaling = None if options.loco is None else str(options.loco), options.score_scaling
        pairs, priors = given_pairs(options.kinship), {}
        check_learning(analysis, learn_priors=options.learn_priors, priors=options.priors)
        if options.priors is not None:
            priors = read_priors(stored_priors(options.priors), layout.score_names)
        settings = {
            **{field.name: getattr(part, field.name) for part in (analysis, options) for field in fields(part)},
            "condition_on": list(map(str, conditioned)),
            "loco": loco,
            "score_scaling": "fitted" if scaling is None else "given",
            "kinship": "given" if pairs else options.kinship,
            "priors": "given" if priors else "learned" if options.learn_priors else None,
            "covariates": list(covariates),
            "scores": list(layout.score_names),
            **{name: name in layout.per_variant for name in PER_VARIANT},
        }
        if scaling is not None:
            scaling = read_scaling(scaling, layout.score_names, rescale=options.rescale_scores)
        files = None if loco is None else prediction_files(loco, traits)
        return cls(layout, analysis, options, conditioned, files, scaling, pairs, priors, settings)

    def result_fields(self) -> list[str]:
        """Those of `GeneRows`, less the gene's."""
        layout = replace(self.layout, gene_fields=("",))
        index = GeneIndex(pa.array([], pa.string()), np.empty((0, 2), np.int64), layout, [], {})
        study = Study(self.analysis, dict.fromkeys(layout.score_names, ScoreScale([], [], 0)), [])
        return GeneRows(index, self.options.cutoffs).schema(study).names[1:]

    def refuse_gene_fields(self, taken: Iterable[str]) -> None:
        own = {name.lower() for name in (*taken, *GLOBALS, *FURTHER_GLOBALS)}  # Spark's names ignore letter case
        clash = [name for name in self.layout.gene_fields if name.lower() in own]
        require(not clash, f"gene: the result has fields of its own named {clash}. Rename them in the struct.")


def takes(analysis: Analysis, argument: str) -> bool:
    return any(argument in method.inputs for method in analysis.methods)


def uses_weights(analysis: Analysis) -> bool:
    """For annotations that have some."""
    if not (used := takes(analysis, "weights")):
        log.warning(f"The annotations' weights are not used: they are for {users_of('weights')}.")
    return used


def users_of(argument: str) -> str:
    return ", ".join(name for name, method in METHODS.items() if argument in method.inputs)


@dataclass(frozen=True)
class Run:
    """A run whose null models are fitted, and whose genotypes have been read."""

    index: GeneIndex
    study: Study
    scan: Scan
    null_models: tuple[Callable[[], str], Stored, list[Stored]]
    workers: Workers
    globals: dict[str, Any]
    adapt: Callable[[Task], Task] = lambda task: task  # for a source whose carriers are not people

    @classmethod
    def prepare(
        cls, request: Request, source: Source, samples: Samples, workers: Workers, *, untie: bool = False
    ) -> Self:
        """`untie` gives tied traits normal residuals, as summaries need."""
        options, chromosomes = request.options, []
        index = GeneIndex.of(source, rescale_scores=options.rescale_scores)
        if request.loco_files:
            chromosomes = [chromosome_of(index.name(gene), contigs) for gene, contigs in enumerate(index.contigs())]
        related = request.pairs(*samples.ids()) if request.pairs else None
        covariates = samples.covariates() | _dosages(source, request.conditioned, samples.n_samples)
        modifier = None if options.interaction is None else Modifier.of(options.interaction, samples.modifier())
        models = null_models(covariates, modifier, samples.n_samples, options.rank_normalize, options.quantitative)
        del covariates
        models.untie_seed = request.analysis.seed if untie else None
        if request.loco_files:
            models.predictions = LocoPredictions(request.loco_files, set(chromosomes), *samples.loco_ids())
        if related is not None and related.nnz:
            models = models.with_relatives(related)
        stored = _write_null_models(models, samples.traits(), path := workers.private_file())

        scan = Scan.run(source, index, options.highest_af, request.conditioned, samples.n_samples, workers)
        if related is None and options.kinship is not None:
            # The first fit has refused bad traits before the scan. Only the scan can say who is related.
            related = infer_relatives(workers.map(alleles_in_part, scan.parts), samples.n_samples, IN_A_RUN)
            if related.nnz:
                stored = _write_null_models(models := models.with_relatives(related), samples.traits(), path)
        blocks = (block.load(map_file(str(path)))[1] for block in stored[1])
        refuse_unadjusted_sex(index, scan, models, blocks, workers)
        analysis = with_interaction(request.analysis, modifier, models)
        study = Study(analysis, {}, models.summaries, chromosomes, recessive=options.recessive)
        request = replace(request, settings=request.settings | {"methods": analysis.methods})
        run = cls(index, study, scan, (workers.share(path), *stored), workers, {})
        return run.finished(request, models.left_out, {} if related is None else pairs_by_degree(related))

    def finished(self, request: Request, samples_left_out: dict[str, int], relatives: dict[str, int]) -> Self:
        """With the scores' scaling, the priors and the globals."""
        options, scan = request.options, self.scan
        scaling = request.scaling or scan.fit_scaling(self.index, self.workers, rescale=options.rescale_scores)
        run = replace(self, study=replace(self.study, scaling=scaling))
        if options.learn_priors or request.priors:
            run = run._with_priors(request.priors)
        recorded = result_globals(run.study, request.settings, samples_left_out, scan.left_out, relatives)
        return replace(run, globals=recorded)

    def _with_priors(self, given: dict[str, SeriesPriors]) -> Self:
        """Unless they are given, they are learned in a first pass over the genes."""
        genome = self.index.layout.genome
        folds = [fold_of(genome.contigs[contig]) for contig in genome.loci(self.index.spans[:, 0])[0].tolist()]
        run = replace(self, study=replace(self.study, folds=folds))
        if not given:
            with self.workers.progress("Learning the priors"):
                found = unpickled(self.workers.fetch(run.test(partial(pickled_each, promising_genes), ITEMS)))
                given = learn_priors(found, run.study, list(map(self.index.name, range(len(self.index)))))
        return replace(run, study=replace(run.study, priors=given))

    def test(self, task: Task, schema: pa.Schema) -> Any:
        """The task's rows for every gene, in the order of the index, as the workers give them."""
        path, cohort, blocks = self.null_models
        job = Job(self.adapt(task), path, self.study, cohort, blocks, self.scan.schema, self.index.first_masks)
        return self.workers.test(job, self.scan.parts, self._batches(), schema)

    def _batches(self) -> Array:
        """Bounds that keep every core busy to the end, and each batch within memory."""
        sizes, share = self.scan.sizes, 1 + len(self.study.traits) * (0.05 + self.study.analysis.details_below)
        seconds = (_GENE_COST + sizes @ _COSTS) * share
        total = seconds.sum()
        count = max(min(math.ceil(total / _SHORTEST_BATCH), 4 * self.workers.n_cores), total / _LONGEST_BATCH)
        load = np.maximum(seconds / total * count, sizes[:, 1:].sum(axis=1) / _MOST_ENTRIES)
        return np.array(cut(load, 1.05, self.index.first_masks))


def _dosages(source: Source, variants: Sequence[Variant], n_samples: int) -> dict[str, Array]:
    """For every sample. A missing call gets the mean of the others."""
    found, columns = source.carriers_of(variants) if variants else {}, {}
    for variant in variants:
        name = str(variant)
        require(variant in found, f"condition_on: {name} is not among the rows. Were they filtered before?")
        row = found[variant]
        require(
            not row["samples"].null_count,
            f"condition_on: {name} was too common to keep. Run sparsify with always_keep=[{name!r}].",
        )
        samples, dosages, uncalled = (unpack(row[field])[1] for field in ("samples", "dosages", "uncalled"))
        require(len(uncalled) < n_samples, f"condition_on: nobody has a call of {name}.")
        if row["uncalled"].null_count and row["n_called"][0].as_py() < n_samples:
            log.warning(f"{name} has missing calls, which count as 0 in kept carriers of format 1. Run sparsify again.")
        columns[name] = np.bincount(samples, dosages, n_samples).astype(float)
        columns[name][uncalled] = columns[name].sum() / (n_samples - len(uncalled))
    return columns


def _write_null_models(models: NullModels, traits: Iterable[Column], path: Path) -> tuple[Stored, list[Stored]]:
    with one_thread():
        stored = write_blocks(cohort_arrays(models), models.blocks(traits), path)
    require(any(trait.n_samples for trait in models.summaries), "y: no sample is left, because it is missing for all.")
    return stored


def write_blocks(cohort: dict[str, Any], blocks: Iterable[Any], path: Path) -> tuple[Stored, list[Stored]]:
    """A copy for each worker would not fit in memory. A mapped file is shared."""
    with path.open("wb") as file:
        file.write(b"\0")  # an empty file cannot be mapped
        return Stored.write(cohort, file), [Stored.write(block, file) for block in blocks]
