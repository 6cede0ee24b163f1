"""People who stand in for the cohorts' carriers, so that every method runs on summaries as it does on genotypes.

They give the same counts, covariances and scores. The only covariate is the cohort.

One cohort's summaries therefore give its own run, but for what is not shared:

- A person with several variants gets their expected value given the scores, which takes the variants as additive.
  `n_carriers` and `n_case_carriers` may be off by a few.
- The covariates' part in a variant's variance is left in, which is conservative. For a singleton it would give away
  that person's covariates.
- Dosages are rounded into three classes, each at its mean.
- The cohort breaks the ties of a heavily tied trait at random, with `seed`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import logit

from ..data.segments import Segments
from ..data.types import Array
from ..engine.lists import unpack
from ..engine.study import Genes, Study
from ..engine.worker import Task, cut
from ..null.cox import Cox
from ..null.linear import Linear
from ..null.logistic import Logistic
from ..null.model import NullModel
from ..null.prepare import EVERY_CHROMOSOME
from .groups import Groups
from .heterogeneity import Heterogeneity
from .summaries import SUMS, Cohort, SharedTrait
from .traits import pooled_summary, traits_by_name

_MOST_VALUES = 4_000_000  # people x traits at once
_PAIRS = ("rows_ahead", "n_shared")
_TRIALS = 1000


@dataclass(frozen=True)
class _Rows:
    """Rows of the summaries, one for each entry of some genes."""

    cohort: Array
    number: Array  # among all the cohorts' rows
    n_people: Array
    pairs: Segments  # by row
    rows_ahead: Array
    n_shared: Array
    sums: Array  # (SUMS, rows, traits)


@dataclass(frozen=True)
class WithStandIns:
    """A task for genes whose "samples" are rows of the summaries, numbered through all the cohorts."""

    task: Task
    cohorts: Sequence[Cohort]
    first_rows: Array  # (cohorts,)
    present: Array  # (genes, cohorts) booleans, equal in a gene's masks
    first_masks: Array

    def __call__(self, study: Study, genes: Genes) -> Iterator[pa.RecordBatch]:
        rows, numbers = self._read(genes.variants.sample, study), np.asarray(genes.numbers)
        entries = genes.variants.starts[np.asarray(genes.bounds)]
        load, start = Segments(entries).sum(rows.n_people) * len(study.traits), 0
        for present, alike in groupby(map(tuple, self.present[numbers].tolist())):
            run = slice(start, start := start + len(list(alike)))
            for first, stop in pairwise(
                np.add(cut(load[run], _MOST_VALUES, self.first_masks[numbers[run]]), run.start)
            ):
                own = np.arange(entries[first], entries[stop])
                yield from self.task(*self._stand_ins(study, genes.part(first, stop), rows, own, present))

    def _read(self, numbers: Array, study: Study) -> _Rows:
        cohort = np.searchsorted(self.first_rows, numbers, side="right") - 1
        place = {trait.name: index for index, trait in enumerate(study.traits)}
        sums, tables = np.zeros((len(SUMS), len(numbers), len(place))), []
        for index, each in enumerate(self.cohorts):
            own = np.flatnonzero(cohort == index)
            table = each.genotype_rows(numbers[own] - self.first_rows[index], ["n_people", *_PAIRS, *SUMS])
            used = [column for column, trait in enumerate(each.traits) if trait.name in place]
            cells = np.ix_(own, [place[each.traits[column].name] for column in used])
            for into, name in zip(sums, SUMS, strict=True):
                into[cells] = unpack(table[name])[1].reshape(len(own), len(each.traits))[:, used]
            tables.append(table.drop_columns(list(SUMS)))
        table = pa.concat_tables(tables).take(np.argsort(np.argsort(cohort, kind="stable")))
        (starts, ahead), (_, shared) = (unpack(table[name]) for name in _PAIRS)
        return _Rows(cohort, numbers, table["n_people"].to_numpy(), Segments(starts), ahead, shared, sums)

    def _stand_ins(
        self, study: Study, genes: Genes, rows: _Rows, own: Array, present: Sequence[bool]
    ) -> tuple[Study, Genes]:
        by_name = traits_by_name(self.cohorts)
        shared = [
            [each if has else None for each, has in zip(by_name[t.name], present, strict=True)] for t in study.traits
        ]
        study = replace(study, traits=[pooled_summary(t.name, by_name[t.name], present) for t in study.traits])
        if not len(own):
            return study, genes
        variants, entries = genes.variants, Segments(genes.variants.starts)
        groups = _groups(rows, own, entries.spread(Segments(np.asarray(genes.bounds)).owner))
        people, by_row = Segments.of_sizes(groups.size), groups.held.tocsr()
        of_links, person = people.take(by_row.indices)
        of_rows = Segments(of_links.bounds[by_row.indptr])
        variants = replace(
            variants, starts=of_rows.bounds[entries.bounds], sample=person, dosage=of_rows.spread(variants.dosage)
        )
        cohort = people.spread(rows.cohort[own][groups.held.indices[groups.members.first]])
        tested = [index for index, trait in enumerate(study.traits) if trait.status == "ok"]
        blocks, scales = [], dict[str, list[float]]()
        for kind in dict.fromkeys(study.traits[index].kind for index in tested):
            columns = [index for index in tested if study.traits[index].kind == kind]
            traits = [shared[index] for index in columns]
            null = _null_model(kind, traits, groups, people, rows.sums[:, own][..., columns])
            blocks.append((EVERY_CHROMOSOME, null))
            scales |= {name: [t.scale if t else 1 for t in each] for name, each in zip(null.names, traits, strict=True)}
        methods = (replace(m, scales=scales) if isinstance(m, Heterogeneity) else m for m in study.analysis.methods)
        study = replace(
            study,
            analysis=replace(study.analysis, methods=tuple(methods)),
            sample_row=np.arange(len(cohort), dtype=np.int32),
            basis=np.eye(len(self.cohorts), dtype=np.float32)[cohort],
            blocks=blocks,
            n_people=sum(each.n_samples for each, has in zip(self.cohorts, present, strict=True) if has),
        )
        return study, replace(genes, variants=variants)


def _groups(rows: _Rows, own: Array, gene: Array) -> Groups:
    """Of the rows `own`, which are in these genes. A pair counts where its other row is in the same one."""
    keys, (pairs, taken) = gene << 32 | rows.number[own], rows.pairs.take(own)
    order, wanted = np.argsort(keys), pairs.spread(keys) + rows.rows_ahead[taken]
    other = order[np.minimum(np.searchsorted(keys, wanted, sorter=order), len(keys) - 1)]
    found = keys[other] == wanted
    return Groups.of(rows.n_people[own], pairs.owner[found], other[found], rows.n_shared[taken][found])


def _null_model(
    kind: str, traits: Sequence[Sequence[SharedTrait | None]], groups: Groups, people: Segments, sums: Array
) -> NullModel:
    """`traits` is (traits, cohorts), and `sums` (SUMS, genotypes, traits)."""
    fitted = [[trait for trait in each if trait and trait.unit] for each in traits]
    variance = np.array([[trait.variance if trait else 0 for trait in each] for each in traits])
    root = np.where(variance > 0, variance, np.inf) ** -0.5
    common: dict[str, Any] = {
        "names": np.array([each[0].name for each in fitted]),
        "unit": np.array([each[0].unit for each in fitted]),
        "whitener": root[:, None] * np.eye(root.shape[1]),
        # One effect tilts each cohort by its own scale, and they count by their information.
        "scale": variance.sum(axis=1) / [sum(trait.variance / trait.scale for trait in each) for each in fitted],
        "resemblance": np.zeros(len(traits)),
    }
    n, score, expected, spread = sums
    observed = groups.counts(n, np.tile(groups.size[:, None] * 1.0, len(traits)), 0.5)
    place, count = people.index[:, None], people.spread(observed)
    typical = expected.sum(axis=0) / np.maximum(n.sum(axis=0), 1)
    model: NullModel
    if kind == "quantitative":
        residual = people.spread(groups.sums(score, observed) / np.maximum(observed, 1)) * (place < count)
        freedom = np.array([sum(trait.n_samples - 1 for trait in each) for each in fitted])
        arrays = {"residual": residual.astype(np.float32), "variance": (place < count).astype(np.float32)}
        model = Linear(**common, **arrays, degrees_of_freedom=freedom)
    elif kind == "time to event":
        # A cumulative hazard has no upper end, so it is shared out as if each person were many trials.
        mean = groups.counts(expected, observed * _TRIALS, typical / _TRIALS, whole=False) / np.maximum(observed, 1)
        events = place < people.spread(groups.counts((score + expected).round(), observed, -np.expm1(-mean)))
        eta = np.log(np.maximum(people.spread(mean), 1e-30))
        model = Cox.of_carriers(common, events, eta, place < count, list(map(_pooled_eta, fitted)))
    else:
        mean = groups.counts(expected, observed, typical, whole=False) / np.maximum(observed, 1)
        cases = place < people.spread(groups.counts((score + expected).round(), observed, mean))
        # People of unequal risk vary less than a binomial. Two halves, above and below the mean, vary as little.
        unequal = np.maximum(1 - spread / np.maximum(expected * (1 - expected / np.maximum(n, 1)), 1e-30), 0)
        unequal = np.minimum.reduceat(unequal[groups.held.indices], groups.members.first)
        gap = np.sqrt(unequal * mean * (1 - mean) * observed / np.maximum(observed // 2 * 2, 1))
        gap = people.spread(np.minimum(gap, 0.9 * np.minimum(mean, 1 - mean)))
        eta = logit(np.clip(people.spread(mean) + gap * np.sign(count - 1 - 2 * place), 2e-9, 1 - 2e-9))
        model = Logistic.of_carriers(common, cases, eta, place < count, list(map(_pooled_eta, fitted)))
    return model.in_a_cohort(variance.sum(axis=1))


def _pooled_eta(traits: Sequence[SharedTrait]) -> Array:
    most = max(trait.n_samples for trait in traits)
    return np.sort(np.concatenate([np.repeat(t.eta, max(round(20 * t.n_samples / most), 1)) for t in traits]))
