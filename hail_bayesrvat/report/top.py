"""The best genes' rows, read in full."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from ..data.consequence import CLASSES
from ..formats.results import Results, as_dict
from ..formats.small_counts import with_min_count
from ..plot.gene import GeneDetails
from ..plot.naming import Naming, labels
from ..plot.numbers import ODDS_RATIO, format_effect
from .summary import Summary

_COUNTS = ("n_variants", "n_carriers", "n_case_carriers")
_EFFECT = ("effect", "effect_lower", "effect_upper")
_LOSS_OF_FUNCTION = tuple(f"bayesrvat.lof_{name}" for name in _EFFECT)

type Row = Mapping[str, Any]


@dataclass(frozen=True)
class ClassCounts:
    name: str
    n_carriers: int | None
    n_cases: int | None
    effect: str | None


@dataclass(frozen=True)
class Test:
    """One row. Effects are text, with their unit and their interval."""

    gene: str  # with its mask, as the plots of one gene take it
    name: str
    mask: str
    phenotype: str
    neg_log10_p: float
    gene_neg_log10_p: float | None
    methods: dict[str, float | None]  # each one's -log10 P
    binary: bool
    n_variants: int | None
    n_carriers: int | None
    n_case_carriers: int | None
    effect: str | None
    modelled_lof_effect: str | None  # format 1's, which is not the pLoF carriers' own
    classes: list[ClassCounts]
    architecture: tuple[str, float] | None  # the likeliest, and its probability

    @staticmethod
    def columns(results: Results) -> list[str]:
        own = [f"{method}.{name}" for method in results.methods for name in ("neg_log10_p", "architecture")]
        by_class = ("carriers_by_consequence", "effect_by_consequence")
        overall = ("neg_log10_p", "gene_neg_log10_p", "effect_unit")
        return results.present(*overall, *_COUNTS, *_EFFECT, *_LOSS_OF_FUNCTION, *by_class, *own)

    @classmethod
    def of(cls, results: Results, names: Row, row: Row) -> Self:
        binary = row.get("n_case_carriers") is not None or names["phenotype"] in results.binary_traits
        unit = row.get("effect_unit") or (ODDS_RATIO if binary else "SD")

        def effect(values: Sequence[float | None]) -> str | None:
            return None if not values or values[0] is None else format_effect(unit, values[0], *values[1:])

        counts, effects = (as_dict(row.get(f"{name}_by_consequence")) for name in ("carriers", "effect"))
        by_class = {name: effect(list((effects.get(name) or {}).values())) for name in CLASSES}
        loss_of_function, old = effect([row.get(name) for name in _LOSS_OF_FUNCTION]), results.format_version == 1
        if not old:  # it is there without the details too
            by_class["pLoF"] = by_class["pLoF"] or loss_of_function
        classes = [
            ClassCounts(name, own["n_carriers"], own["n_cases"], by_class[name])
            for name in CLASSES
            if (own := counts.get(name)) and own["n_carriers"] != 0
        ]
        chances = next(filter(None, (row.get(f"{method}.architecture") for method in results.methods)), None)
        known = [(name, chance) for name, chance in as_dict(chances).items() if chance is not None]
        return cls(
            gene=names["label"],
            **{name: names[name] for name in ("name", "mask", "phenotype")},
            neg_log10_p=row["neg_log10_p"],
            gene_neg_log10_p=row.get("gene_neg_log10_p"),
            methods={method: row[f"{method}.neg_log10_p"] for method in results.methods},
            binary=binary,
            **{name: row.get(name) for name in _COUNTS},  # type: ignore[arg-type]
            effect=effect([row.get(name) for name in _EFFECT]),
            modelled_lof_effect=loss_of_function if old else None,
            classes=classes,
            architecture=max(known, key=lambda pair: pair[1], default=None),
        )


def top_tests(results: Any, count: int, *, min_count: int = 0) -> list[Test]:
    """The genes and traits with the smallest P values, each with its best mask."""
    table = with_min_count(results, min_count)
    return [masks[0] for masks in tests_of(table, Summary.of(table, count).leaders)]


def tests_of(results: Results, leaders: pa.Table) -> list[list[Test]]:
    """For each of `Summary.leaders`, the masks that have a P value, the best first."""
    found: list[list[Test]] = [[] for _ in range(len(leaders))]
    for rank, names, row in _rows(results, leaders, Test.columns(results)):
        if row["neg_log10_p"] is not None:
            found[rank].append(Test.of(results, names, row))
    return [sorted(masks, key=lambda test: (-test.neg_log10_p, test.mask)) for masks in found]


def details_of(results: Results, leaders: pa.Table) -> dict[int, GeneDetails]:
    """By rank, for those of `Summary.leaders` that have details."""
    best = leaders["mask"].to_pylist()
    found = {
        rank: GeneDetails.of(results, row, f"{names['label']}, {names['phenotype']}")
        for rank, names, row in _rows(results, leaders, GeneDetails.columns(results))
        if names["mask"] == best[rank] and row.get("variants") is not None
    }
    return dict(sorted(found.items()))


def _rows(results: Results, leaders: pa.Table, columns: list[str]) -> Iterator[tuple[int, Row, Row]]:
    """Every mask's row of these genes and traits, with the rank of its gene and trait and its names."""
    naming, genes, traits = Naming(results), leaders["gene"].to_pylist(), leaders["phenotype"].to_pylist()
    ranks = {pair: rank for rank, pair in enumerate(zip(genes, traits, strict=True))}
    for rows in (
        results.batches([*naming.columns, *columns], {naming.gene: genes, "phenotype": traits}) if ranks else ()
    ):
        named = naming.of(rows)
        for index, names in enumerate(named.append_column("label", labels(named)).to_pylist()):
            if (rank := ranks.get((names["gene"], names["phenotype"]))) is not None:
                yield rank, names, rows.slice(index, 1).to_pylist()[0]
