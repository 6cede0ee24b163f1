"""Pictures of one gene that need only its row of the result table."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..formats.results import Results, as_dict
from ..formats.small_counts import with_min_count
from .groups import GroupEffects
from .numbers import RATIOS, format_effect, format_p, per
from .points import visible
from .selection import Gene, one_test
from .style import BLUE, CLASS_COLOURS, GREY, Chart, Trace, as_figure, as_text, axis, markers, new_chart

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_ROW_HEIGHT = 18
_AVERAGED_PIP, _PAPERS_PIP = "PIP, allowing for no effect", "PIP at a fixed prior"


@dataclass(frozen=True)
class GeneDetails:
    """One test's details. Each is empty where its method did not run, or P was above `details_below`."""

    title: str
    ais: Mapping[str, float]
    weights: Mapping[str, Any]
    prior_weights: Mapping[str, Any]
    variants: list[dict[str, Any]]
    unit: str | None
    pip_meaning: str
    groups: GroupEffects | None
    recessive: bool

    @staticmethod
    def columns(results: Results) -> list[str]:
        own = results.present("variants", "effect_unit", "bayesrvat.ais", "bayesrvat.weights")
        return list(dict.fromkeys(own + GroupEffects.columns(results)))

    @classmethod
    def of(cls, results: Results, row: Mapping[str, Any], title: str) -> Self:
        """From a row with `columns`."""
        ais, weights = (as_dict(row.get(f"bayesrvat.{name}")) for name in ("ais", "weights"))
        return cls(
            title,
            {name: value for name, value in ais.items() if value is not None},
            {name: moments for name, moments in weights.items() if moments and None not in moments.values()},
            results.globals.get("prior_weights") or {},
            [variant for variant in row.get("variants") or () if variant.get("pip") is not None],
            row.get("effect_unit"),
            _PAPERS_PIP if results.format_version == 1 else _AVERAGED_PIP,
            GroupEffects.of(results, row, title),
            results.recessive,
        )


def ais(results: Any, gene: Gene = "", phenotype: str | None = None, *, min_count: int = 0) -> "Figure":
    """Each annotation's importance score: how far the carriers' mean burden falls without it (the paper's 3e).

    A negative one does not mean protection. A score's is negative where the carriers' variants lie below its median,
    which is usual for `rarity`, since most carriers have the commoner variants. A class's is negative where its weight
    is.
    """
    return as_figure(ais_chart(_details(with_min_count(results, min_count), gene, phenotype, "ais", "bayesrvat")))


def weights(results: Any, gene: Gene = "", phenotype: str | None = None, *, min_count: int = 0) -> "Figure":
    """Each annotation's weight before and after seeing the trait: the mean, and one standard deviation each way.

    A posterior like its prior means that the trait said little about that weight.
    """
    details = _details(with_min_count(results, min_count), gene, phenotype, "weights", "bayesrvat")
    if not details.prior_weights:
        raise ValueError("The table has lost its global 'prior_weights': give the result of gene_test")
    return as_figure(weights_chart(details))


def pips(results: Any, gene: Gene = "", phenotype: str | None = None, *, min_count: int = 0) -> "Figure":
    """Each variant's posterior inclusion probability along the gene. Larger points have more alleles.

    It needs ``series`` or ``bf``. Hover for a variant's counts, effect, P and `bf_pip`, and after `leave_one_out` for
    the gene's P without it.
    """
    return as_figure(
        pips_chart(_details(with_min_count(results, min_count), gene, phenotype, "variants", "series", "bf"))
    )


def ais_chart(details: GeneDetails) -> Chart:
    names = sorted(details.ais, key=details.ais.__getitem__)
    bars = {
        "type": "bar",
        "x": [details.ais[name] for name in names],
        "orientation": "h",
        "marker": {"color": [CLASS_COLOURS.get(name, GREY) for name in names]},
        "hovertemplate": "%{x:.3g}<extra></extra>",
    }
    xaxis = axis("Mean AIS of the carriers", zeroline=True)
    return new_chart("Annotation importance", [details.title], [bars], xaxis=xaxis, **_rows(names))


def weights_chart(details: GeneDetails) -> Chart:
    names = sorted(details.weights, key=lambda name: details.weights[name]["mean"])

    def trace(label: str, moments: Mapping[str, Any], colour: str, shift: float) -> Trace:
        means, sds = ([moments[name][part] for name in names] for part in ("mean", "sd"))
        error = {"array": sds, "width": 0, "thickness": 1.5}
        rows = np.arange(len(names)) + shift
        return markers(means, rows, colour, 7, name=label, error_x=error, hovertemplate="%{x:.3g}")

    traces = [trace("prior", details.prior_weights, GREY, 0.17), trace("posterior", details.weights, BLUE, -0.17)]
    xaxis = axis("Weight, mean ± SD")
    return new_chart("Annotation weights", [details.title], traces, legend=True, xaxis=xaxis, **_rows(names))


def pips_chart(details: GeneDetails) -> Chart:
    variants, traces = details.variants, []
    position, pip = np.array([(variant["locus"]["position"], variant["pip"]) for variant in variants]).T
    shown = visible(position, pip)
    for consequence in dict.fromkeys([*CLASS_COLOURS, *(variant["consequence"] for variant in variants)]):
        if own := [index for index in shown if variants[index]["consequence"] == consequence]:
            traces.append(
                markers(
                    position[own],
                    pip[own],
                    CLASS_COLOURS.get(consequence, BLUE),
                    6 + 3 * np.log1p([variants[index]["allele_count"] or 0 for index in own]),
                    name=as_text(consequence or "variant"),
                    text=[_describe(variants[index], details) for index in own],
                    hovertemplate=f"%{{text}}<br>{details.pip_meaning}: %{{y:.3f}}<extra></extra>",
                )
            )
    contigs = ", ".join(dict.fromkeys(variant["locus"]["contig"] for variant in variants))
    return new_chart(
        "Variants",
        [details.title],
        traces,
        legend=True,
        xaxis=axis(f"Position on {as_text(contigs)}", tickformat=",d", nticks=7),
        yaxis=axis(details.pip_meaning, range=[-0.05, 1.05]),
    )


def _describe(variant: Mapping[str, Any], details: GeneDetails) -> str:
    unit, copies = details.unit, "people" if details.recessive else "alleles"
    known = {name: value for name, value in variant.items() if value is not None}
    counts = {"allele_count": copies, "case_allele_count": "in cases", "n_homozygotes": "homozygotes"}
    lines = [
        ":".join(map(str, [*known["locus"].values(), *known["alleles"]])),
        ", ".join(f"{round(known[name], 1):,.10g} {words}" for name, words in counts.items() if name in known),
    ]
    if "af" in known:
        lines.append(f"Frequency: {known['af']:.2g}")
    if "beta" in known and unit:
        effect = format_effect(unit, math.exp(known["beta"]) if unit in RATIOS else known["beta"])
        lines.append(f"{per(details.recessive)}: {effect}")
    p_values = {"neg_log10_p": "Its own P", "neg_log10_p_without": "The gene's P without it"}
    lines += [f"{words}: {format_p(known[name])}" for name, words in p_values.items() if name in known]
    if "bf_pip" in known:
        lines.append(f"{_PAPERS_PIP}: {known['bf_pip']:.3f}")
    return "<br>".join(map(as_text, filter(None, lines)))


def _details(table: Results, gene: Gene, phenotype: str | None, part: str, *methods: str) -> GeneDetails:
    table.require("variants")
    rows, title = one_test(table, gene, phenotype, GeneDetails.columns(table))
    details = GeneDetails.of(table, rows[:1].to_pylist()[0], title)
    if not getattr(details, part):
        hidden = table.globals.get("min_count")
        raise ValueError(
            f"{title} has no details for this picture. They need the method {' or '.join(map(repr, methods))}, "
            "the status 'ok', and a P value of at most details_below"
            + (f". Those that would give away a count under {hidden} are hidden" if hidden else "")
        )
    return details


def _rows(names: list[str]) -> dict[str, Any]:
    """Label rows 0, 1, ... by number: Plotly would read a name such as '2020' as a place on the axis."""
    yaxis = {"tickvals": list(range(len(names))), "ticktext": [as_text(name) for name in names]}
    return {"yaxis": yaxis, "plot_height": max(220, _ROW_HEIGHT * len(names))}
