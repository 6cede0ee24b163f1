"""The report's HTML."""

import json
import re
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from ..formats.results import Results
from ..formats.small_counts import with_min_count
from ..formats.text import refuse_existing, write_text
from ..plot.figures import compare_chart
from ..plot.gene import GeneDetails, ais_chart, pips_chart, weights_chart
from ..plot.genome import manhattan_chart
from ..plot.groups import COMPARISONS, burden_names, forest_chart
from ..plot.naming import EXOME_WIDE
from ..plot.numbers import counted, format_level, format_p
from ..plot.points import COMBINED, WHOLE_GENE, Points, collect_points
from ..plot.quantiles import MIN_EXPECTED, TAIL, by_mask, qq_chart
from ..plot.style import Chart
from .interactions import top_interactions
from .paragraph import methods_paragraph
from .summary import Summary, left_out
from .top import details_of, tests_of

# The log of a join names an item that found no partner, which may be a person.
_EXAMPLE = re.compile(r""": (?:'[^']*'|"[^"]*"), for example\.""")


def render(
    results: Any, *, top: int = 50, plotted_traits: int = 20, plotted_genes: int = 10, min_count: int = 0
) -> str:
    """The page: the `top` genes, plots of the traits and genes with the smallest P values, and what was left out.

    `results` is a Hail Table, or the path of a `results.parquet`. Counts under `min_count` are hidden.

    - The `top` pairs of a gene and a trait each have their best mask, effect, carriers and likeliest architecture.
    - The `plotted_traits` get a Manhattan plot, a QQ plot for each mask, and the first two methods against each other.
    - Those of the `plotted_genes` that have details get every mask's row, each class's effect, and their own plots.
    - With an interaction, the 20 tests with the strongest one are listed.
    - The warnings of a command's run, each trait's counts, a methods paragraph and the settings are there too.

    With several masks or cut-offs, a gene is judged by `gene_p_value` against 2.5e-6. Without that field, the level is
    divided by the most masks that a gene has. The study-wide level is divided by the number of traits too.

    A table of format 1 keeps its meanings, and the page says so: its `pip` is at a fixed prior, its `lof_effect` is the
    model's, and it has no effect per allele. The page takes about 5 MB, or 14 MB for an exome with four masks.
    """
    if min(top, plotted_traits, plotted_genes) < 0:
        raise ValueError("top, plotted_traits and plotted_genes cannot be negative")
    table = with_min_count(results, min_count)
    recorded, summary = table.globals, Summary.of(table, max(top, plotted_genes))
    tests, details = tests_of(table, summary.leaders), details_of(table, summary.leaders[:plotted_genes])
    plotted = summary.tested_traits[:plotted_traits]
    return _template("report.html").render(
        counted=counted,
        recorded=recorded,
        format_version=table.format_version,
        summary=summary,
        methods=table.methods,
        threshold=EXOME_WIDE,
        min_expected=MIN_EXPECTED,
        tail=TAIL,
        top=[masks[0] for masks in tests[:top]],
        interactions=top_interactions(table, min(top, 20)),
        options=table.settings,
        recessive=table.recessive,
        burdens=burden_names(table),
        plotted=plotted,
        trait_charts=_trait_charts(table, plotted, summary),
        explained=[(tests[rank], own) for rank, own in details.items()],
        gene_charts=[_gene_charts(own) for own in details.values()],
        left_out=left_out(recorded, summary.status),
        paragraph=methods_paragraph(table, summary),
        notes=[note | {"text": _EXAMPLE.sub(": [withheld].", note["text"])} for note in recorded.get("notes") or ()],
        settings=json.dumps(table.settings, indent=2, ensure_ascii=False),
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
    )


def write(results: Any, path: str, *, overwrite: bool = False, **options: int) -> None:
    """Write the page to `path`. The `options` are those of `render`.

    A file is replaced only with `overwrite`.
    """
    refuse_existing(str(path), overwrite)
    write_text(str(path), render(results, **options))


def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader(__package__, "")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(
        p=format_p, level=format_level, count=lambda number: "" if number is None else f"{number:,}"
    )
    environment.policies["json.dumps_kwargs"] = {"default": _rounded, "separators": (",", ":")}
    return environment.get_template(name)


def _rounded(values: Any) -> Any:
    """A chart's arrays, to more digits than it can show."""
    return np.round(values, 4).tolist()


def _trait_charts(results: Results, traits: list[str], summary: Summary) -> list[dict[str, list[Chart]]]:
    """For each trait, charts by the place that they go in."""
    if not traits:
        return []
    pair = [name for name in results.methods if name not in COMPARISONS][:2]
    methods = [COMBINED, *pair, *[WHOLE_GENE] * summary.by_gene]
    everything, charts = Points(collect_points(results, methods, traits).tests, summary.n_masks), []
    for trait in traits:
        points = everything.of(trait).known(COMBINED)
        small = [qq_chart(own, COMBINED) for own in by_mask(points).values()]
        if len(pair) == 2 and len(both := points.known(*pair)):
            small.append(compare_chart(both, pair[1], pair[0]))
        shown, method = (points.whole_genes(), WHOLE_GENE) if summary.by_gene else (points, COMBINED)
        wide = [manhattan_chart(shown, method, EXOME_WIDE)] if len(shown) and results.present("interval") else []
        charts.append({"manhattan": wide, "qq": small})
    return charts


def _gene_charts(details: GeneDetails) -> dict[str, list[Chart]]:
    learned = ((ais_chart, details.ais), (weights_chart, details.weights and details.prior_weights))
    return {
        "forest": [forest_chart(details.groups)] if details.groups else [],
        "pips": [pips_chart(details)] if details.variants else [],
        "learned": [draw(details) for draw, known in learned if known],
    }
