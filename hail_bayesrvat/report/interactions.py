"""The tests with the strongest interactions, which need have no main effect."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from ..formats.results import Results
from ..plot.groups import GroupEffects
from ..plot.naming import Naming, labels
from ..plot.numbers import format_effect

_STRENGTH = "interaction.neg_log10_p"


@dataclass(frozen=True)
class InteractionRow:
    gene: str
    phenotype: str
    neg_log10_p: float
    joint: float | None
    effects: dict[str, list[str]]  # by burden, each group's


def top_interactions(results: Results, count: int) -> list[InteractionRow]:
    if not results.present(_STRENGTH):
        return []
    naming, best = Naming(results), None
    for rows in results.batches([*naming.columns, _STRENGTH, *GroupEffects.columns(results)]):
        rows = rows.filter(rows[_STRENGTH].is_valid())
        rows = rows if best is None else pa.concat_tables([best, rows])
        best = rows.take(pc.array_sort_indices(rows[_STRENGTH], "descending")[:count])
    assert best is not None
    found = []
    for gene, row in zip(labels(naming.of(best)).to_pylist(), best.to_pylist(), strict=True):
        effects, texts = GroupEffects.of(results, row, gene), {}
        for burden, own in effects.by_burden.items() if effects else ():
            texts[burden] = [
                f"{name}: {format_effect(row['effect_unit'], *each)}" for name, each in own.items() if name
            ]
        found.append(
            InteractionRow(gene, row["phenotype"], row[_STRENGTH], row["interaction"]["joint_neg_log10_p"], texts)
        )
    return found
