"""The few numbers that a plot of a scan needs from a result table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.types import Array
from ..formats.annotations import with_columns
from ..formats.results import Results
from .naming import MaskTally, Naming, labels
from .numbers import counted
from .style import BLUE, MINUS_LOG, Trace, as_text, markers

COMBINED, WHOLE_GENE = "combined", "whole gene"
_COMBINATIONS = {COMBINED: "neg_log10_p", WHOLE_GENE: "gene_neg_log10_p"}
# Points closer than this share of an axis cannot be told apart.
_RESOLUTION = (1 / 400, 1 / 150)
_MOST_POINTS = 1_000_000


@dataclass(frozen=True)
class Points:
    """`tests` has the columns of `Naming.of`, each method's -log10 P, and:

    - `contig` and `position`, if the table has its `interval`
    - `binary`, and `expected`: the carriers that chance would put among the cases, or among the controls if fewer
    - `weight`: the number of tests that the point stands for
    """

    tests: pa.Table
    n_masks: int
    phenotype: str | None = None

    def __len__(self) -> int:
        return len(self.tests)

    def __getitem__(self, column: str) -> Array:
        return self.tests[column].to_numpy()

    @property
    def n_tests(self) -> int:
        return int(self["weight"].sum())

    def strength(self, method: str) -> Array:
        return self[_column(method)]

    def rounded(self, method: str, steps: int) -> Array:
        """In steps of 1 / `steps`. Arrow groups by integers many times faster than by floats."""
        return (self.strength(method) * steps).astype(np.int64)

    def codes(self, column: str) -> tuple[Array, list[str]]:
        """A text column as indices into its distinct values."""
        coded = self.tests[column].combine_chunks().dictionary_encode()
        return coded.indices.to_numpy(), coded.dictionary.to_pylist()

    def filter(self, chosen: Any) -> Self:
        return replace(self, tests=self.tests.filter(chosen))

    def of(self, phenotype: str) -> Self:
        return replace(self.filter(pc.equal(self.tests["phenotype"], phenotype)), phenotype=phenotype)

    def known(self, *methods: str) -> Self:
        """Those with a P value from each of the methods."""
        return self.filter(reduce(np.logical_and, (np.isfinite(self.strength(method)) for method in methods)))

    def whole_genes(self) -> Self:
        """Of one trait's points, one for each gene that has a P value of its own."""
        known = self.known(WHOLE_GENE)
        tests = known.tests.take(np.unique(known.codes("gene")[0], return_index=True)[1])
        return replace(self, tests=with_columns(tests, mask=pa.repeat("", len(tests))), n_masks=1)

    def describe(self) -> str:
        of_trait = "" if self.phenotype is None else f"{self.phenotype}, "
        return of_trait + counted(self.n_tests, "test")

    def trace(self, rows: Array, x: Array, y: Array, colour: str = BLUE, **settings: Any) -> Trace:
        """Markers that name their tests. `customdata` is their -log10 P, where that is not their height."""
        shown = self.tests.take(rows)
        text = [as_text(label) for label in labels(shown).to_pylist()]
        if self.phenotype is None:
            text = [
                f"{gene}<br>{as_text(trait)}" for gene, trait in zip(text, shown["phenotype"].to_pylist(), strict=True)
            ]
        value = "customdata" if "customdata" in settings else "y"
        hover = f"%{{text}}<br>{MINUS_LOG} = %{{{value}:.2f}}<extra></extra>"
        return markers(x, y, colour, text=text, hovertemplate=hover, **settings)


# Columns in which tests agree where a plot could not tell them apart.
type Cells = Callable[[Points], Sequence[Any]]


def collect_points(
    results: Results, methods: Sequence[str], phenotypes: Sequence[str] | None = None, cells: Cells | None = None
) -> Points:
    """The tests that have a P value. Given `cells`, those of a very large scan are merged as they come."""
    choices = [COMBINED, *results.methods]
    for method in methods:
        if method not in (*choices, WHOLE_GENE):
            raise ValueError(f"The results have no method {method!r}. Choose from: {', '.join(choices)}")
    sources = {method: _COMBINATIONS.get(method, _column(method)) for method in methods}
    results.require(*sources.values())
    naming, masks = Naming(results), MaskTally()
    # Which counts are hidden depends on the cases, so choosing genes by the counts that are left would bias lambda.
    counts = () if results.globals.get("min_count") else ("n_samples", "n_cases", "n_carriers")
    further = results.present("interval.start", *counts)
    parts, count, most = [], 0, _MOST_POINTS
    where: Any = None if phenotypes is None else {"phenotype": phenotypes}
    for rows in results.batches([*naming.columns, *sources.values(), *further], where):
        rows = rows.filter(reduce(pc.or_, (rows[source].is_valid() for source in sources.values())))
        masks.add(named := naming.of(rows))
        columns = dict(zip(named.column_names, named.columns, strict=True)) | _case_columns(
            rows, list(results.binary_traits)
        )
        if "interval.start" in further:
            columns |= {name: pc.struct_field(rows["interval.start"], name) for name in ("contig", "position")}
        columns |= {_column(method): rows[source] for method, source in sources.items()}
        parts.append(pa.table(columns | {"weight": np.ones(len(rows), np.int64)}))
        if (count := count + len(rows)) > most and cells:
            parts = [_merged(Points(pa.concat_tables(parts), 1).known(*methods), methods[0], cells)]
            count = len(parts[0])
            most = max(most, 2 * count)
    return Points(pa.concat_tables(parts).combine_chunks(), masks.most_in_a_gene)


def _column(method: str) -> str:
    return f"{method}.neg_log10_p"


def _case_columns(rows: pa.Table, binary_traits: list[str]) -> dict[str, Array]:
    samples, cases, carriers = (
        rows[name].to_numpy().astype(float) if name in rows.column_names else np.full(len(rows), np.nan)
        for name in ("n_samples", "n_cases", "n_carriers")
    )
    binary = ~np.isnan(cases) | pc.is_in(rows["phenotype"], pa.array(binary_traits, pa.string())).to_numpy()
    return {"binary": binary, "expected": carriers * np.minimum(cases, samples - cases) / samples}


def _merged(points: Points, method: str, cells: Cells) -> pa.Table:
    """The strongest test of each cell, with the weight of them all."""
    order = np.argsort(-points.strength(method))
    keys = {f"cell{number}": column for number, column in enumerate(cells(points))}
    ranked = pa.table(keys | {"weight": points["weight"]}).take(order).append_column("rank", [np.arange(len(order))])
    found = ranked.group_by(list(keys), use_threads=False).aggregate([("rank", "min"), ("weight", "sum")])
    kept = points.tests.take(order[found["rank_min"].to_numpy()])
    return kept.set_column(kept.column_names.index("weight"), "weight", found["weight_sum"])


def visible(x: Array, y: Array) -> Array:
    """The indices of the highest point in each small cell of the plot. The others lie under these."""
    cells = np.zeros(len(x), np.int64)
    for values, resolution in zip((x, y), _RESOLUTION, strict=True):
        step = (np.ptp(values) or 1) * resolution
        cells = cells * 512 + ((values - values.min()) / step).astype(np.int64)
    highest = np.full(cells.max() + 1, -np.inf)
    np.maximum.at(highest, cells, y)
    peaks = np.flatnonzero(y == highest[cells])
    return peaks[np.unique(cells[peaks], return_index=True)[1]]
