"""QQ, Manhattan, and one method against another. `results` is a Hail Table, or the path of a `results.parquet`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow.compute as pc

from ..formats.results import Results
from ..formats.small_counts import with_min_count
from .genome import manhattan_chart
from .naming import EXOME_WIDE
from .points import COMBINED, Cells, Points, collect_points, visible
from .quantiles import MIN_EXPECTED, has_enough, qq_chart
from .style import MINUS_LOG, Chart, as_figure, as_text, axis, line, new_chart

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def qq(
    results: Any,
    phenotype: str | None = None,
    method: str = COMBINED,
    *,
    mask: str | None = None,
    min_expected: float = MIN_EXPECTED,
    min_count: int = 0,
) -> "Figure":
    """Each mask's observed against expected P values, with lambda and a pointwise 95% band.

    Without `phenotype`, all traits. A binary trait's test is drawn if it has `min_expected` expected case carriers.

    Controls are counted instead if they are fewer. If no test expects enough, all are drawn, without lambda. A P under
    1e-15 is a triangle at that height.

    Lambda at q is the chi-square (1 df) that the share q of the tests exceeds, over its value for evenly spread P
    values. A quantitative trait gets that at 0.5, whose standard error is about 2.3 / sqrt(tests). From 200 tests, any
    trait gets that at 0.05: most genes of a rare disease have no case to show, so their median says little.
    """

    def cells(points: Points) -> list[Any]:
        kind = points["binary"] + 2 * has_enough(points, min_expected)
        return [points.tests["mask"], kind, points.rounded(method, 10_000)]

    points = _tests(with_min_count(results, min_count), phenotype, [method], cells)
    if mask is not None:
        if mask not in (masks := points.codes("mask")[1]):
            raise ValueError(f"No test has the mask {mask!r}. The masks are: {', '.join(sorted(masks)[:20]) or 'none'}")
        points = points.filter(pc.equal(points.tests["mask"], mask))
    return as_figure(qq_chart(points, method, min_expected))


def manhattan(
    results: Any,
    phenotype: str | None = None,
    method: str = COMBINED,
    threshold: float = EXOME_WIDE,
    *,
    min_count: int = 0,
) -> "Figure":
    """P values along the genome, with the names of the best genes above a line.

    `threshold` is for one gene, so the line is at `threshold` over the number of its masks.

    That is the most masks that any gene has, a synonymous one included. Up to twelve genes are named.
    """
    if not 0 < threshold <= 1:
        raise ValueError(f"threshold: {threshold!r} is not a P value above 0")
    table = with_min_count(results, min_count)
    table.require("interval")
    points = _tests(table, phenotype, [method], lambda own: [own.tests["gene"], own.rounded(method, 10)])
    return as_figure(manhattan_chart(points, method, threshold))


def compare(
    results: Any, x: str = "bf", y: str = "bayesrvat", phenotype: str | None = None, *, min_count: int = 0
) -> "Figure":
    """The P values of method `y` against those of method `x`."""
    table = with_min_count(results, min_count)
    points = _tests(table, phenotype, [x, y], lambda own: [own.rounded(name, 100) for name in (x, y)])
    return as_figure(compare_chart(points, x, y))


def compare_chart(points: Points, x: str, y: str) -> Chart:
    across, up = points.strength(x), points.strength(y)
    shown, end = visible(across, up), max(across.max(), up.max())
    return new_chart(
        as_text(f"{y} against {x}"),
        [points.describe()],
        [line([0, end], [0, end]), points.trace(shown, across[shown], up[shown])],
        xaxis=axis(f"{MINUS_LOG}, {as_text(x)}"),
        yaxis=axis(f"{MINUS_LOG}, {as_text(y)}", rangemode="tozero"),
    )


def _tests(results: Results, phenotype: str | None, methods: list[str], cells: Cells) -> Points:
    points = collect_points(results, methods, None if phenotype is None else [phenotype], cells).known(*methods)
    if not len(points):
        of_trait = "" if phenotype is None else f" of the phenotype {phenotype!r}"
        raise ValueError(f"No test{of_trait} has a P value from {' and '.join(methods)}")
    return replace(points, phenotype=phenotype)
