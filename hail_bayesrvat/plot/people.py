"""Pictures of one gene's carriers, from `burden_scores`. They hold individual-level values, though no ids."""

from collections.abc import Iterator

import hail as hl
import numpy as np
import pandas as pd
import plotly.graph_objects as go
from scipy import stats

from ..formats.transfer import to_pandas
from .points import gene_label, visible
from .selection import Gene, one_test
from .style import CLASS_COLOURS, GREY, new_figure

_BIN_EDGES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_LEAST_IN_A_BIN = 5


def burden(scores: hl.Table, gene: Gene, phenotype: str | None = None) -> go.Figure:
    """The carriers' burdens in rising order, coloured by the most severe class that each carries (the paper's 3d)."""
    people, title = _carriers(scores, gene, phenotype)
    people = people.sort_values(["burden", "consequence"])
    figure = new_figure("Burden by percentile", title, legend=True)
    _add_people(figure, people, 100 * np.arange(1, len(people) + 1) / len(people), people.burden.to_numpy())
    return figure.update_layout(xaxis_title="Percentile among the carriers", yaxis_title="Burden")


def trait(scores: hl.Table, gene: Gene, phenotype: str | None = None, mean: float | None = None) -> go.Figure:
    """The trait against the burden, with its mean and 95% interval in bins of burden.

    A binary trait is shown as the share of cases. `mean`, such as that of the whole cohort, is drawn as a line.
    """
    people, title = _carriers(scores, gene, phenotype)
    binary = bool(people.y.isin([0, 1]).all())
    figure = new_figure("Trait against burden", title, legend=True)
    _add_people(figure, people, people.burden.to_numpy(), people.y.to_numpy(), opacity=0.5)
    if bins := list(_binned(people, binary)):
        x, y, low, high, counts = np.array(bins).T
        figure.add_scatter(
            x=x,
            y=y,
            error_y={"array": high - y, "arrayminus": y - low, "thickness": 1.5},
            name="mean, 95% interval",
            mode="markers",
            marker={"color": "black", "size": 9, "symbol": "diamond"},
            customdata=counts,
            hovertemplate="%{y:.3g} in %{customdata:,} carriers<extra></extra>",
        )
    if mean is not None:
        figure.add_hline(mean, line={"color": GREY, "dash": "dash", "width": 1}, opacity=1)
    return figure.update_layout(xaxis_title="Burden", yaxis_title="Share of cases" if binary else "Trait")


def _carriers(scores: hl.Table, gene: Gene, phenotype: str | None) -> tuple[pd.DataFrame, str]:
    if not {"burden", "consequence", "y"} <= set(scores.row):
        raise ValueError("The table needs the fields burden, consequence and y: give the result of burden_scores")
    rows, (title,) = one_test(
        scores, gene, phenotype, lambda rows: hl.agg.take(gene_label(rows) + ", " + rows.phenotype, 1)
    )
    rows = rows.key_by()
    people = to_pandas(rows.select("burden", "consequence", y=hl.float64(rows.y)))
    return people, f"{title}, {len(people):,} carriers"


def _add_people(figure: go.Figure, people: pd.DataFrame, x: np.ndarray, y: np.ndarray, opacity: float = 1) -> None:
    for consequence, colour in CLASS_COLOURS.items():
        if len(own := np.flatnonzero(people.consequence == consequence)):
            shown = own[visible(x[own], y[own])]
            marker = {"color": colour, "size": 6, "opacity": opacity}
            figure.add_scatter(x=x[shown], y=y[shown], name=consequence, mode="markers", marker=marker)


def _binned(people: pd.DataFrame, binary: bool) -> Iterator[tuple[float, float, float, float, int]]:
    """The mean burden, the trait's mean and its interval, and the count, of each bin with enough carriers."""
    # Another aggregation than the paper's may give burdens above 1.
    edges = _BIN_EDGES * max(people.burden.max(), 1)
    for _, group in people.groupby(np.searchsorted(edges, people.burden)):
        count, mean = len(group), group.y.mean()
        if count < _LEAST_IN_A_BIN:
            continue
        if binary:
            low, high = stats.binomtest(int(group.y.sum()), count).proportion_ci(method="wilson")
        else:
            low, high = mean + np.array([-1, 1]) * stats.t.ppf(0.975, count - 1) * group.y.sem()
        yield group.burden.mean(), mean, low, high, count
