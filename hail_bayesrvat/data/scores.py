"""Bringing annotation scores to [0, 1] by their phred-scaled rank.

A scaled score is min(-10 log10(share of the run's tested variants that score at least as high) / 60, 1).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .consequence import CLASSES
from .gene import RARITY
from .types import Array

MAX_SCORES = 250
_MAX_PHRED = 60
# Ranks are kept at this many points, evenly spaced in phred: a scaled score is then within 0.002 of exact.
_KNOTS = 1024


@dataclass(frozen=True)
class ScoreScale:
    """How one score is scaled. A value counts as the highest knot at or below it.

    Without knots the score is used as given.
    """

    knots: Sequence[float]  # ascending
    shares: Sequence[float]  # of the tested variants that score at least as high as each knot
    median: float  # of the scaled score

    @classmethod
    def fit(cls, name: str, values: Array, *, rescale: bool) -> "ScoreScale":
        """Learn the scale from the tested variants' values, in which NaN is missing."""
        if (np.isinf(values) if rescale else (values < 0) | (values > 1)).any():
            raise ValueError(invalid_score(name, rescale=rescale))
        if not rescale:
            return cls([], [], float(np.median(np.nan_to_num(values))))
        known = values[~np.isnan(values)]
        ordered = np.sort(np.nan_to_num(values, nan=known.min() if len(known) else 0.0))
        ranks = np.geomspace(1, len(ordered), _KNOTS).round().astype(int)
        knots = np.unique(ordered[-ranks])
        shares = 1 - np.searchsorted(ordered, knots) / len(ordered)
        middle = ordered[[(len(ordered) - 1) // 2, len(ordered) // 2]]
        scale = cls(knots.tolist(), shares.tolist(), 0)
        return replace(scale, median=float(scale.apply(middle)[0].mean()))

    @property
    def varies(self) -> bool:
        return len(self.knots) != 1

    def apply(self, values: Array) -> tuple[Array, Array]:
        """The scaled scores, and their percentiles as fractions."""
        if not len(self.knots):
            given = np.nan_to_num(values)
            return given, given
        # Searching in sorted order is faster, the sort included.
        order = np.argsort(values := np.fmax(values, -np.inf))
        knot = np.empty(len(values), np.intp)
        knot[order] = np.searchsorted(self._table[0, 1:], values[order], side="right")
        return self._table[1].take(knot), self._table[2].take(knot)

    @cached_property
    def _table(self) -> Array:
        shares = np.asarray(self.shares)
        return np.stack([self.knots, np.minimum(np.abs(10 * np.log10(shares)) / _MAX_PHRED, 1), 1 - shares])


def scale_scores(scaling: Mapping[str, ScoreScale], values: Array) -> tuple[Array, Array]:
    """Scaled scores (variants, scores), and each variant's mean percentile over the scores that vary."""
    scaled = np.empty(values.shape, order="F")
    percentiles = []
    for column, scale in enumerate(scaling.values()):
        scaled[:, column], percentile = scale.apply(values[:, column])
        if scale.varies:
            percentiles.append(percentile)
    return np.ascontiguousarray(scaled), np.mean(percentiles, axis=0) if percentiles else np.full(len(values), 0.5)


def check_score_names(names: Sequence[str]) -> None:
    if len(names) > MAX_SCORES:
        raise ValueError(f"scores: {len(names)} were given, and the limit is {MAX_SCORES}.")
    for name in names:
        if not isinstance(name, str) or name in (*CLASSES, RARITY):
            raise ValueError(f"scores: {name!r} cannot name a score. Use a string other than {(*CLASSES, RARITY)}.")


def invalid_score(name: str, *, rescale: bool) -> str:
    if rescale:
        return f"scores: {name} has infinite values. Make them missing or finite."
    return f"scores: with rescale_scores=False, {name} must lie in [0, 1], and it has values that do not."
