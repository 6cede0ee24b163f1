"""Gene-based rare variant association tests for Hail.

Names are imported on first use: Spark executors import this package and have no Hail.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_HOMES = {
    "gene_test": "api",
    "burden_scores": "api",
    "sparsify": "spark.sparsifying",
    "infer_kinship": "spark.kinship",
    "summarize": "spark.meta",
    "meta_analyze": "spark.meta",
    "BayesRVAT": "methods",
    "BayesFactor": "methods",
    "Series": "methods",
    "SeriesPriors": "methods",
    "Prior": "methods",
    "Saturating": "methods",
    "TimeToEvent": "data.time_to_event",
    "fit_gene": "engine.arrays",
    "ArrayTest": "engine.arrays",
}
_SUBPACKAGES = ("annotate", "formats", "genebass", "plot", "report", "simulate")
__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
