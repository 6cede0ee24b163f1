"""Pictures of one gene that need only its row of the result table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import hail as hl
import numpy as np
import plotly.graph_objects as go

from .points import gene_label, visible
from .selection import Gene, one_test
from .style import BLUE, CLASS_COLOURS, GREY, MINUS_LOG, as_text, new_figure

_ROW_HEIGHT = 18


@dataclass(frozen=True)
class GeneDetails:
    """One test's details. Each is empty where its method did not run, or P was above `details_below`."""

    title: str
    ais: Mapping[str, float]
    weights: Mapping[str, Any]
    prior_weights: Mapping[str, Any]
    variants: list[Any]

    @classmethod
    def of(cls, row: Any, table_globals: Any) -> "GeneDetails":
        """From a collected `details_of`."""
        ais, weights = (
            {k: v for k, v in (row.get(name) or {}).items() if v is not None} for name in ("ais", "weights")
        )
        variants = [variant for variant in row.variants or () if variant.get("pip") is not None]
        return cls(f"{row.gene}, {row.phenotype}", ais, weights, table_globals.get("prior_weights") or {}, variants)


def details_of(results: hl.Table) -> Any:
    """The part of a row that these pictures show."""
    if "variants" not in results.row:
        raise ValueError("The table has no field 'variants': give the result of gene_test")
    learned = results.bayesrvat.select("ais", "weights") if "bayesrvat" in results.row else {}
    return hl.struct(gene=gene_label(results), phenotype=results.phenotype, variants=results.variants, **learned)


def ais(results: hl.Table | GeneDetails, gene: Gene = "", phenotype: str | None = None) -> go.Figure:
    """Each annotation's importance score: how far the carriers' mean burden falls without it (the paper's 3e)."""
    details = _details(results, gene, phenotype, "ais", "bayesrvat")
    names = sorted(details.ais, key=details.ais.__getitem__)
    figure = new_figure("Annotation importance", details.title)
    figure.add_bar(
        x=[details.ais[name] for name in names],
        orientation="h",
        marker_color=[CLASS_COLOURS.get(name, GREY) for name in names],
        hovertemplate="%{x:.3g}<extra></extra>",
    )
    return _with_rows(figure, names).update_xaxes(title="Mean AIS of the carriers")


def weights(results: hl.Table | GeneDetails, gene: Gene = "", phenotype: str | None = None) -> go.Figure:
    """Each annotation's weight before and after seeing the trait: the mean, and one standard deviation each way."""
    details = _details(results, gene, phenotype, "weights", "bayesrvat")
    if not details.prior_weights:
        raise ValueError("The table has lost its global 'prior_weights': give the result of gene_test")
    names = sorted(details.weights, key=lambda name: details.weights[name].mean)
    figure = new_figure("Annotation weights", details.title, legend=True)
    for label, moments, colour, shift in (
        ("prior", details.prior_weights, GREY, 0.17),
        ("posterior", details.weights, BLUE, -0.17),
    ):
        figure.add_scatter(
            x=[moments[name].mean for name in names],
            y=np.arange(len(names)) + shift,
            error_x={"array": [moments[name].sd for name in names], "width": 0, "thickness": 1.5},
            name=label,
            mode="markers",
            marker={"color": colour, "size": 7},
            hovertemplate="%{x:.3g}",
        )
    return _with_rows(figure, names).update_xaxes(title="Weight, mean ± SD")


def pips(results: hl.Table | GeneDetails, gene: Gene = "", phenotype: str | None = None) -> go.Figure:
    """Each variant's posterior inclusion probability along the gene. Larger points have more alleles."""
    details = _details(results, gene, phenotype, "variants", "bf")
    variants = details.variants
    position, pip = np.array([(variant.locus.position, variant.pip) for variant in variants]).T
    shown = visible(position, pip)
    figure = new_figure("Variants", details.title, legend=True)
    for consequence in dict.fromkeys([*CLASS_COLOURS, *(variant.consequence for variant in variants)]):
        if own := [index for index in shown if variants[index].consequence == consequence]:
            figure.add_scatter(
                x=position[own],
                y=pip[own],
                name=as_text(consequence or "variant"),
                mode="markers",
                marker={
                    "color": CLASS_COLOURS.get(consequence, BLUE),
                    "size": [6 + 3 * np.log1p(variants[index].allele_count) for index in own],
                },
                text=[_describe(variants[index]) for index in own],
                hovertemplate="%{text}<br>PIP = %{y:.3f}<extra></extra>",
            )
    contigs = ", ".join(dict.fromkeys(variant.locus.contig for variant in variants))
    figure.update_xaxes(title=f"Position on {as_text(contigs)}", tickformat=",d", nticks=7)
    return figure.update_yaxes(title="Posterior inclusion probability", range=[-0.05, 1.05])


def _describe(variant: Any) -> str:
    lines = [as_text(":".join([str(variant.locus), *variant.alleles])), f"{variant.allele_count:g} alleles"]
    if variant.case_allele_count is not None:
        lines[-1] += f", {variant.case_allele_count:g} in cases"
    if variant.get("neg_log10_p_without") is not None:
        lines.append(f"{MINUS_LOG} without it = {variant.neg_log10_p_without:.2f}")
    return "<br>".join(lines)


def _details(results: hl.Table | GeneDetails, gene: Gene, phenotype: str | None, part: str, method: str) -> GeneDetails:
    if not isinstance(results, GeneDetails):
        _, (found, table_globals) = one_test(
            results, gene, phenotype, lambda rows: (hl.agg.take(details_of(rows), 1), rows.globals)
        )
        results = GeneDetails.of(found[0], table_globals)
    if not getattr(results, part):
        raise ValueError(
            f"{results.title} has no details for this picture. They need the method {method!r}, "
            "the status 'ok', and a P value of at most details_below"
        )
    return results


def _with_rows(figure: go.Figure, names: list[str]) -> go.Figure:
    """Label rows 0, 1, ... by number: Plotly would read a name such as '2020' as a place on the axis."""
    figure.update_yaxes(tickvals=list(range(len(names))), ticktext=[as_text(name) for name in names], automargin=True)
    return figure.update_layout(height=max(figure.layout.height, 150 + _ROW_HEIGHT * len(names)))
