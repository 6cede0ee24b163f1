"""The forest plot of a meta-analysis, or of an interaction."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from ..formats.results import Results, as_dict
from ..formats.small_counts import with_min_count
from .numbers import RATIOS, format_effect, format_p, per
from .selection import Gene, one_test
from .style import BLUE, GREY, RED, Chart, as_figure, as_text, axis, markers, new_chart

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_ENDS = ("effect", "lower", "upper")
_POOLED = ("effect", "effect_lower", "effect_upper")
# The result's structs that compare groups, and what each calls them. They take no part in the combined P.
COMPARISONS = {"heterogeneity": "cohort", "interaction": "group"}

type Effect = tuple[float, float, float]


@dataclass(frozen=True)
class GroupEffects:
    """One test's effects with their intervals, by group and then, under None, in all together."""

    title: str
    unit: str
    test: str  # of `COMPARISONS`
    neg_log10_p: float | None
    by_burden: dict[str, dict[str | None, Effect]]
    recessive: bool

    @staticmethod
    def columns(results: Results) -> list[str]:
        return results.present(*COMPARISONS, "effect_unit", *_POOLED, "effect_by_consequence")

    @classmethod
    def of(cls, results: Results, row: Mapping[str, Any], title: str) -> Self | None:
        """None without any group's effect."""
        test = next((name for name in COMPARISONS if name in row), "")
        if not (found := row.get(test)) or not (groups := as_dict(found.get(f"{COMPARISONS[test]}s"))):
            return None
        by_class = as_dict(row.get("effect_by_consequence")).get("pLoF") or {}
        pooled = {"": [row.get(name) for name in _POOLED], "lof_": [by_class.get(end) for end in _ENDS]}
        by_burden: dict[str, dict[str | None, Any]] = {}
        for burden, prefix in zip(burden_names(results), pooled, strict=True):
            effects = {name: [own[prefix + end] for end in _ENDS] for name, own in groups.items()}
            known = {name: tuple(own) for name, own in (effects | {None: pooled[prefix]}).items() if None not in own}
            by_burden |= {burden: known} if known else {}
        return cls(title, row.get("effect_unit") or "", test, found.get("neg_log10_p"), by_burden, results.recessive)


def burden_names(results: Results) -> list[str]:
    return [f"{kind} {'variants' if results.recessive else 'alleles'}" for kind in ("all tested", "pLoF")]


def forest(results: Any, gene: Gene = "", phenotype: str | None = None, *, min_count: int = 0) -> "Figure":
    """The effect with its 95% interval, in each cohort or group of an interaction, and in all together."""
    table = with_min_count(results, min_count)
    if not table.present(*COMPARISONS):
        raise ValueError("A forest plot needs the result of meta_analyze, or of gene_test with an interaction")
    rows, title = one_test(table, gene, phenotype, GroupEffects.columns(table))
    if (effects := GroupEffects.of(table, rows[:1].to_pylist()[0], title)) is None:
        raise ValueError(
            f"{title} has no effects by group. They need the status 'ok' and a P value of at most details_below, "
            "and min_count hides them"
        )
    return as_figure(forest_chart(effects))


def forest_chart(effects: GroupEffects) -> Chart:
    names = [*sorted({name for own in effects.by_burden.values() for name in own if name is not None}), None]
    traces, is_ratio = [], effects.unit in RATIOS
    for (burden, own), colour, shift in zip(effects.by_burden.items(), (BLUE, RED), (0.13, -0.13), strict=False):
        centres = [centre for centre, _, _ in own.values()]
        error = {
            "array": [upper - centre for centre, _, upper in own.values()],
            "arrayminus": [centre - lower for centre, lower, _ in own.values()],
        }
        traces.append(
            markers(
                centres,
                [shift - names.index(name) for name in own],
                colour,
                [12 if name is None else 8 for name in own],
                marker={"symbol": ["diamond" if name is None else "square" for name in own]},
                name=burden,
                error_x={**error, "width": 0, "thickness": 1.5},
                text=[as_text(format_effect(effects.unit, *each)) for each in own.values()],
                hovertemplate="%{text}<extra></extra>",
            )
        )
    labels = ["<b>Together</b>" if name is None else as_text(name) for name in names]
    none = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "x0": int(is_ratio), "x1": int(is_ratio)}
    notes = [] if effects.neg_log10_p is None else [f"{effects.test.title()}: P = {format_p(effects.neg_log10_p)}"]
    return new_chart(
        f"Effects by {COMPARISONS[effects.test]}",
        [effects.title, *notes],
        traces,
        legend=True,
        xaxis=axis(f"{per(effects.recessive)} ({as_text(effects.unit)})", type="log" if is_ratio else "linear"),
        yaxis={"tickvals": [-row for row in range(len(names))], "ticktext": labels, "range": [0.5 - len(names), 0.5]},
        shapes=[none | {"line": {"color": GREY, "dash": "dash", "width": 1}}],
        plot_height=max(160, 40 * len(names)),
    )
