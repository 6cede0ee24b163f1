"""The steps of a meta-analysis."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from ..engine.analysis import Analysis
from ..engine.files import without_idle_weights
from ..engine.index import GeneIndex
from ..engine.pipeline import Options, Request, Run, write_blocks
from ..engine.scan import Scan
from ..engine.study import Study
from ..engine.workers import Workers
from ..failures import require
from ..formats.annotations import Annotations
from ..null.prepare import TraitSummary
from .heterogeneity import Heterogeneity
from .overlap import refuse_overlap
from .source import SummarySource
from .stand_ins import WithStandIns
from .summaries import Cohort
from .traits import pooled_traits
from .variants import PooledVariants

MAX_COHORTS = 200
# Each cohort has settled these for itself.
_IN_THE_COHORTS = ("rank_normalize", "quantitative", "condition_on", "loco", "kinship", "covariates")

type Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class Summaries:
    """Cohorts that can be analysed together, the largest first."""

    cohorts: list[Cohort]
    traits: list[TraitSummary]
    variants: PooledVariants

    @classmethod
    def read(cls, folders: Folder | Sequence[Folder], phenotypes: Sequence[str] | None, options: Options) -> Self:
        folders = [folders] if isinstance(folders, str | os.PathLike) else list(folders)
        require(
            0 < len(folders) <= MAX_COHORTS, f"summaries: give from 1 to {MAX_COHORTS} folders, not {len(folders)}."
        )
        cohorts = sorted(map(Cohort.read, folders), key=lambda cohort: (-cohort.n_samples, cohort.name))
        named: dict[str, Cohort] = {}
        for cohort in cohorts:
            first = named.setdefault(cohort.name, cohort)
            problem = f"{first.folder} and {cohort.folder} are both of the cohort {cohort.name!r}."
            require(first is cohort, f"{problem} Give each cohort once, under a name of its own.")
            problem = (
                f"max_af: {cohort.name} was summarised up to {cohort.max_af}, which is under {options.highest_af}."
            )
            require(options.highest_af <= cohort.max_af, problem)
        traits, variants = pooled_traits(cohorts, phenotypes), PooledVariants.of(cohorts)
        refuse_overlap(cohorts, variants.rows, [trait.name for trait in traits])
        return cls(cohorts, traits, variants)

    def annotations(self, *, masks: bool) -> tuple[Annotations, list[str]]:
        return self.variants.annotations(self.cohorts, masks=masks)

    def prepare(
        self,
        annotations: Annotations,
        key: Sequence[str],
        min_match: float,
        analysis: Analysis,
        options: Options,
        workers: Workers,
    ) -> Run:
        cohorts, names = self.cohorts, tuple(cohort.name for cohort in self.cohorts)
        source = SummarySource.join(cohorts, self.variants, without_idle_weights(annotations, analysis), key, min_match)
        analysis = replace(analysis, methods=(*analysis.methods, Heterogeneity(names)))
        request = Request.of(source.layout, [trait.name for trait in self.traits], [], analysis, options)
        request.refuse_gene_fields(request.result_fields())
        settings = {name: value for name, value in request.settings.items() if name not in _IN_THE_COHORTS}
        index = GeneIndex.of(source, rescale_scores=options.rescale_scores)
        scan = Scan.run(source, index, options.highest_af, [], sum(each.n_samples for each in cohorts), workers)
        own = (
            [cohort.for_workers() for cohort in cohorts],
            source.first_rows,
            source.present_in(index),
            index.first_masks,
        )
        stored = write_blocks({}, [], path := workers.private_file())
        run = Run(index, Study(analysis, {}, self.traits), scan, (workers.share(path), *stored), workers, {})
        run = replace(run, adapt=lambda task: WithStandIns(task, *own)).finished(
            replace(request, settings=settings), {}, {}
        )
        described = [{"name": c.name, "n_samples": c.n_samples, "settings": c.run["settings"]} for c in cohorts]
        return replace(run, globals=run.globals | {"cohorts": described, "annotations_left_out": source.left_out})
