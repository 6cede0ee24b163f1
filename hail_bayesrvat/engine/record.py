"""The globals of a result, as plain data: all that is needed to repeat the run, and what it left out."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, is_dataclass
from os import PathLike
from typing import Any

import numpy as np

from .. import __version__
from ..data.gene import annotation_names
from ..data.scores import ScoreScale
from ..failures import require
from ..formats.results import FORMAT_VERSION, ResultFile
from ..formats.text import read_lines
from ..methods import BayesRVAT, Method
from ..methods.bayesrvat.explain import weight_moments
from ..methods.bayesrvat.model import prior_table
from .priors import plain_priors
from .study import Study

COUNTS = "dict<str, int64>"
# Each with its type in Hail.
GLOBALS = {
    "version": "str",
    "format_version": "int32",
    "seed": "int32",
    "settings": "str",
    "score_scaling": "dict<str, struct{knots: array<float64>, shares: array<float64>, median: float64}>",
    "samples_left_out": COUNTS,
    "variants_left_out": COUNTS,
    "phenotypes": (
        "array<struct{name: str, kind: str, status: str, n_samples: int32, n_cases: int32, "
        "resemblance: float64, variance_component: float64}>"
    ),
    "relatives": COUNTS,
    "prior_weights": "dict<str, struct{mean: float64, sd: float64}>",
}
JOINS_LEFT_OUT = ("genotypes_left_out", "annotations_left_out", "groups_left_out", "people_left_out")
# Those that only some runs have.
FURTHER_GLOBALS = {
    **dict.fromkeys(JOINS_LEFT_OUT, COUNTS),
    "learned_priors": "dict<str, struct{scores: dict<str, float64>, architectures: dict<str, float64>}>",
    "cohorts": "array<struct{name: str, n_samples: int32, settings: str}>",
    "min_count": "int32",
    "notes": "array<struct{warning: bool, text: str}>",
}
_OF_A_TRAIT = ("name", "kind", "status", "n_samples", "n_cases", "resemblance", "variance_component")


def result_globals(
    study: Study,
    settings: Mapping[str, Any],
    samples_left_out: Mapping[str, int],
    variants_left_out: Mapping[str, int],
    relatives: Mapping[str, int],
) -> dict[str, Any]:
    found = {
        "version": __version__,
        "format_version": FORMAT_VERSION,
        "seed": int(study.analysis.seed),
        "settings": json.dumps(settings, default=_plain),
        "score_scaling": {name: asdict(scale) for name, scale in study.scaling.items()},
        "samples_left_out": dict(samples_left_out),
        "variants_left_out": dict(variants_left_out),
        "phenotypes": [{name: getattr(trait, name) for name in _OF_A_TRAIT} for trait in study.traits],
        "relatives": dict(relatives),
    }
    for method in study.analysis.methods:
        if isinstance(method, BayesRVAT):
            names = annotation_names(tuple(study.scaling))
            moments = weight_moments(
                prior_table(method.priors_for(names)), np.zeros(len(names)), np.ones(len(names))
            ).tolist()
            found["prior_weights"] = {
                name: {"mean": mean, "sd": sd} for name, (mean, sd) in zip(names, moments, strict=True)
            }
    if study.priors:
        found["learned_priors"] = plain_priors(study.priors, list(study.scaling))
    return found


def stored_priors(given: Any) -> Any:
    """Those of an earlier run's `results.parquet` or `settings.json`, or of a JSON file of their own."""
    if not isinstance(given, str | PathLike):
        return given
    if (path := str(given)).endswith(".parquet"):
        found = ResultFile(path).globals
    else:
        try:
            found = json.loads("\n".join(line for _, line in read_lines(path)))
        except json.JSONDecodeError as error:
            raise ValueError(f"priors: {path} is neither a .parquet nor JSON ({error}).") from None
    if not (isinstance(found, dict) and "format_version" in found):
        return found
    require("learned_priors" in found, f"priors: {path} is of a run that did not learn any.")
    return found["learned_priors"]


def read_scaling(stored: Any, names: Sequence[str], *, rescale: bool) -> dict[str, ScoreScale]:
    """From the value of an earlier result's `score_scaling`."""
    require(
        isinstance(stored, Mapping), "score_scaling: give the global of an earlier result, as results.score_scaling."
    )
    absent = [name for name in names if name not in stored]
    require(not absent, f"score_scaling: it has no scale for {absent}, only for {list(stored)}.")
    scaling = {
        name: ScoreScale(list(stored[name]["knots"]), list(stored[name]["shares"]), stored[name]["median"])
        for name in names
    }
    agrees = all(bool(scale.knots) == rescale for scale in scaling.values())
    require(agrees, f"score_scaling: it comes from a run with rescale_scores={not rescale}.")
    return scaling


def _plain(value: Any) -> Any:
    weight = {"weight": value.weight} if isinstance(value, Method) else {}
    if isinstance(value, Mapping):
        return dict(value)
    if is_dataclass(value):
        own = {field.name: getattr(value, field.name) for field in fields(value) if field.repr}
        return {"name": getattr(value, "name", type(value).__name__), **weight, **own}
    if isinstance(value, np.generic):
        return value.item()
    return getattr(value, "__qualname__", repr(value))
