"""Pictures of one gene's carriers, from `burden_scores`. They hold individual-level values, though no ids."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from ..data.types import Array
from ..formats.results import as_results
from ..formats.small_counts import check_min_count, is_small
from .points import visible
from .selection import Gene, one_test
from .style import CLASS_COLOURS, GREY, Trace, as_figure, axis, level, markers, new_chart

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_BIN_EDGES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_LEAST_IN_A_BIN = 5
_COLUMNS = ("burden", "consequence", "y")


def burden(scores: Any, gene: Gene, phenotype: str | None = None) -> "Figure":
    """The carriers' burdens in rising order, coloured by the most severe class that each carries (the paper's 3d)."""
    (burdens, classes, _), title = _carriers(scores, gene, phenotype)
    traces = _people(classes, 100 * np.arange(1, len(burdens) + 1) / len(burdens), burdens)
    axes: dict[str, Any] = {"xaxis": axis("Percentile among the carriers"), "yaxis": axis("Burden")}
    return as_figure(new_chart("Burden by percentile", [_counted(title, burdens)], traces, legend=True, **axes))


def trait(
    scores: Any, gene: Gene, phenotype: str | None = None, mean: float | None = None, *, min_count: int = 0
) -> "Figure":
    """The trait against the burden, with its mean and 95% interval in bins of burden.

    A binary trait is shown as the share of cases. `mean`, such as that of the whole cohort, is drawn as a line.
    With `min_count` no person is drawn, and no bin with a count of carriers, cases or controls under it.

    A bin has at least five carriers. The trait is not adjusted for the covariates, and the burden was fitted to it, so
    a slope is not further evidence.
    """
    check_min_count(min_count)
    (burdens, classes, values), title = _carriers(scores, gene, phenotype)
    values = values.astype(float)
    binary = bool(np.isin(values, [0, 1]).all())
    # The number of all carriers would give away those of a hidden bin.
    traces, title = ([], title) if min_count > 1 else (_people(classes, burdens, values, 0.5), _counted(title, burdens))
    if bins := list(_binned(burdens, values, binary, min_count)):
        x, y, low, high, counts = np.array(bins).T
        means = {
            "name": "mean, 95% interval",
            "marker": {"symbol": "diamond"},
            "error_y": {"array": high - y, "arrayminus": y - low, "thickness": 1.5},
            "customdata": counts,
            "hovertemplate": "%{y:.3g} in %{customdata:,} carriers<extra></extra>",
        }
        traces.append(markers(x, y, "black", 9, **means))
    layout: dict[str, Any] = {
        "xaxis": axis("Burden"),
        "yaxis": axis("Share of cases" if binary else "Trait"),
        "shapes": [] if mean is None else [level(mean, GREY)],
    }
    return as_figure(new_chart("Trait against burden", [title], traces, legend=True, **layout))


def _carriers(scores: Any, gene: Gene, phenotype: str | None) -> tuple[list[Array], str]:
    """`_COLUMNS`, by rising burden."""
    table = as_results(scores)
    table.require(*_COLUMNS, source="burden_scores")
    rows, title = one_test(table, gene, phenotype, _COLUMNS)
    rows = rows.sort_by([("burden", "ascending"), ("consequence", "ascending")])
    return [rows[name].to_numpy() for name in _COLUMNS], title


def _counted(title: str, carriers: Array) -> str:
    return f"{title}, {len(carriers):,} carriers"


def _people(classes: Array, x: Array, y: Array, opacity: float = 1) -> list[Trace]:
    traces = []
    for consequence, colour in CLASS_COLOURS.items():
        if len(own := np.flatnonzero(classes == consequence)):
            shown = own[visible(x[own], y[own])]
            traces.append(markers(x[shown], y[shown], colour, name=consequence, marker={"opacity": opacity}))
    return traces


def _binned(
    burdens: Array, values: Array, binary: bool, min_count: int
) -> Iterator[tuple[float, float, float, float, int]]:
    """The mean burden, the trait's mean and its interval, and the count, of each bin with enough carriers."""
    # Another aggregation than the paper's may give burdens above 1.
    bins = np.searchsorted(_BIN_EDGES * max(burdens.max(), 1), burdens)
    for number in np.flatnonzero(np.bincount(bins) >= max(_LEAST_IN_A_BIN, min_count)):
        own = values[bins == number]
        count, mean = len(own), own.mean()
        if binary and is_small(np.array([own.sum(), count - own.sum()]), min_count).any():
            continue
        if binary:  # Wilson's interval
            added = special.ndtri(0.975) ** 2
            middle = (count * mean + added / 2) / (count + added)
            half = np.sqrt(added * (count * mean * (1 - mean) + added / 4)) / (count + added)
        else:
            middle, half = mean, special.stdtrit(count - 1, 0.975) * own.std(ddof=1) / np.sqrt(count)
        yield burdens[bins == number].mean(), mean, middle - half, middle + half, count
