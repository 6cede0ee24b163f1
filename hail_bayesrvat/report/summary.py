"""What one pass over the keys and P values of a result table says about it."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..formats.results import Results
from ..plot.naming import EXOME_WIDE, MaskTally, Naming

_PAIR = ["gene", "phenotype"]
_ORDER = [
    ("strength", "descending"),
    *((name, "ascending") for name in _PAIR),
    ("own", "descending"),
    ("mask", "ascending"),
]
_OF_GENE = "gene_neg_log10_p"
_LEFT_OUT_TITLES = {
    "people_left_out": "People, in joining the files",
    "samples_left_out": "People, in the tests",
    "genotypes_left_out": "Variants, in reading the genotypes",
    "annotations_left_out": "Variants, in joining the annotations",
    "groups_left_out": "Variants, in forming Genebass's groups",
    "variants_left_out": "Variants, in the tests",
}


@dataclass
class TraitTally:
    tested: int = 0
    best: float | None = None  # -log10 P
    hits: int = 0  # genes


@dataclass(frozen=True)
class Summary:
    """A hit is a gene and a trait, however many of the gene's masks show it.

    With several masks it is judged `by_gene`, from `gene_p_value`. In a table without that, the masks share the level.
    """

    leaders: pa.Table  # the best mask of the best genes and traits: the columns of `Naming.of`, and `strength`
    traits: dict[str, TraitTally]
    status: Counter[str]
    n_genes: int
    masks: list[str]
    n_masks: int  # the most that one gene has
    hit_strengths: list[float]
    by_gene: bool

    @classmethod
    def of(cls, results: Results, n_leaders: int, *, by_gene: bool = True) -> Self:
        results.require("status", "neg_log10_p")
        naming, masks = Naming(results), MaskTally()
        by_gene = by_gene and bool(naming.mask_fields and results.present(_OF_GENE))
        traits: dict[str, TraitTally] = {}
        status: Counter[str] = Counter()
        leaders, candidates = None, []
        for rows in results.batches([*naming.columns, "status", "neg_log10_p", *[_OF_GENE] * by_gene]):
            status.update({each["values"]: each["counts"] for each in rows["status"].value_counts().to_pylist()})
            _tally(traits, rows)
            strength = rows[_OF_GENE].fill_null(0) if by_gene else rows["neg_log10_p"]
            named = naming.of(rows).append_column("strength", strength).append_column("own", rows["neg_log10_p"])
            masks.add(named := named.filter(named["own"].is_valid()))
            candidates.append(_at_least(named, _level(1)))
            if leaders is not None:
                last = leaders["strength"][-1].as_py() if 0 < n_leaders == len(leaders) else -math.inf
                named = pa.concat_tables([leaders, _at_least(named, last if n_leaders else math.inf)])
            leaders = _best_masks(named)[:n_leaders]
        n_masks = masks.most_in_a_gene
        if by_gene and n_masks == 1:  # one mask may have been chosen from a larger table
            return cls.of(results, n_leaders, by_gene=False)
        hits = _at_least(_best_masks(pa.concat_tables(candidates)), _level(1 if by_gene else n_masks))
        for trait in hits["phenotype"].to_pylist():
            traits[trait].hits += 1
        return cls(leaders, traits, status, masks.n_genes, masks.masks, n_masks, hits["strength"].to_pylist(), by_gene)

    @property
    def tested_traits(self) -> list[str]:
        """Those with the smallest P values first."""
        best = {name: trait.best for name, trait in self.traits.items() if trait.best is not None}
        return sorted(best, key=lambda name: (-best[name], name))

    @property
    def n_tests(self) -> int:
        return sum(trait.tested for trait in self.traits.values())

    @property
    def exome_wide(self) -> float:
        """The -log10 P of a hit."""
        return _level(1) if self.by_gene else self.for_one_mask

    @property
    def for_one_mask(self) -> float:
        return _level(self.n_masks)

    @property
    def study_wide(self) -> float:
        return self.exome_wide + math.log10(max(len(self.tested_traits), 1))

    @property
    def n_study_wide(self) -> int:
        return int(np.count_nonzero(np.array(self.hit_strengths) >= self.study_wide))


def _level(n_shares: int) -> float:
    return -math.log10(EXOME_WIDE / n_shares)


def _tally(traits: dict[str, TraitTally], rows: pa.Table) -> None:
    found = rows.group_by("phenotype", use_threads=False).aggregate([("neg_log10_p", "count"), ("neg_log10_p", "max")])
    for name, count, best in zip(*found.to_pydict().values(), strict=True):
        trait = traits.setdefault(name, TraitTally())
        if count:
            trait.tested, trait.best = trait.tested + count, max(best, trait.best or 0)


def _at_least(named: pa.Table, strength: float) -> pa.Table:
    return named.filter(pc.greater_equal(named["strength"], strength))


def _best_masks(named: pa.Table) -> pa.Table:
    """A row for each gene and trait, the strongest first."""
    ordered = named.sort_by(_ORDER)
    ranked = ordered.select(_PAIR).append_column("rank", [np.arange(len(ordered))])
    first = ranked.group_by(_PAIR, use_threads=False).aggregate([("rank", "min")])["rank_min"]
    return ordered.take(np.sort(first.to_numpy()))


def left_out(recorded: dict[str, Any], status: Counter[str]) -> dict[str, dict[str, int | None]]:
    """Counts by reason, under a title for each step. None is a count that is hidden."""
    steps = {title: recorded.get(name) or {} for name, title in _LEFT_OUT_TITLES.items()}
    steps["Tests without a P value"] = {name: count for name, count in sorted(status.items()) if name != "ok"}
    nonzero = {title: {why: count for why, count in counts.items() if count != 0} for title, counts in steps.items()}
    return {title: counts for title, counts in nonzero.items() if counts}
