"""Residuals of a ranked trait that are normal in every part of the cohort.

Rare variants cluster by ancestry, so a few carriers draw from their own group's residuals, not from everyone's. A rank
transform of the whole trait leaves groups with different variances and tails, and P values far too small.

1. Residuals that are not normal are ranked again. For a skewed trait the covariates are also tried on its own scale, by
   rank regression.
2. They are divided by a log-linear fit of their variance: always in a large cohort, and else where it differs
   (P < 0.001).
3. A regression tree on the covariates finds strata whose first four moments differ, and they are ranked within each.
"""

import numpy as np
from scipy.special import chdtri

from ..data.types import Array
from .design import Design
from .strata import find_strata
from .trait import normal_scores

_MAX_LOG_VARIANCE = 2.5
# A model of the variance that adds less noise than this to its logarithm costs no power, and is always fitted:
# a difference too small to detect can still double the small P values of a group's own variants.
_HARMLESS_NOISE = 0.01


def ranked_residual(values: Array, design: Design) -> Array:
    """The residual of the trait's normal scores, or the like on whichever scale leaves it more even."""
    plain = design.adjusted(normal_scores(values))
    if design.rank == 1 or looks_normal(values - values.mean()):
        return plain
    # Covariates may act on the trait's own scale, not on that of its ranks.
    candidates = _as_normal(plain, design), _rank_regression(values, design)
    residual = min(candidates, key=lambda each: _unevenness(each, design))
    return residual * (plain.std() / residual.std())


def evened(residual: Array, fitted: Array, design: Design) -> Array:
    """The residual at its own overall scale, with one variance and one shape wherever the covariates lie."""
    even = _as_normal(residual, design)
    if design.rank > 1:
        even = _as_normal(design.adjusted(even / relative_sd(even, np.full(len(even), even.var()), design)), design)
        level = (np.clip(np.rint(2 * even / even.std()), -7, 7) + 7).astype(np.uint8)
        if (stratum := find_strata(level, fitted, design.bins)).any():
            for members in (stratum == each for each in range(stratum.max() + 1)):
                even[members] = _scores(even[members])
            even = design.adjusted(even)
    return even * (residual.std() / even.std())


def relative_sd(residual: Array, variance: Array, design: Design) -> Array | float:
    """Each person's SD over that of `variance`, from a log-linear model fitted by Fisher scoring."""
    square, weight, log_ratio = residual**2, 1 / (variance + 0.1 * variance.mean()), np.zeros(len(residual))
    information = (variance * weight).mean()
    for iteration in range(6):
        excess = (square * np.exp(-log_ratio) - variance) * weight / information
        step = design.fitted(excess)
        noise = excess.var() / len(step)
        if not iteration and noise * design.rank > _HARMLESS_NOISE and step.var() <= noise * chdtri(design.rank, 1e-3):
            return 1.0
        log_ratio = np.clip(log_ratio + np.clip(step, -1, 1), -_MAX_LOG_VARIANCE, _MAX_LOG_VARIANCE)
        if step.std() < 0.03:
            break
    return np.exp(log_ratio / 2)


def looks_normal(residual: Array) -> bool:
    z = residual / residual.std()
    square = z * z
    skew, kurtosis = square @ z / len(z), square @ square / len(z) - 3
    return bool(abs(skew) < 0.02 + 3 * np.sqrt(6 / len(z)) and abs(kurtosis) < 0.03 + 3 * np.sqrt(24 / len(z)))


def _as_normal(residual: Array, design: Design) -> Array:
    """A normal trait can have far from normal residuals."""
    return residual if looks_normal(residual) else design.adjusted(_scores(residual)) * residual.std()


def _scores(values: Array) -> Array:
    # Values that differ by rounding alone must tie, or the order of the samples would decide their ranks.
    return normal_scores((values / max(np.abs(values).mean(), 1e-300)).round(9))


def _rank_regression(raw: Array, design: Design) -> Array:
    """The residuals' normal scores, with the covariates' effects moved until the scores are free of them."""
    centred = raw - np.median(raw)
    inner = np.clip(centred, *np.quantile(centred, [0.02, 0.98]))
    residual = centred - design.fitted(inner)
    scores = _scores(residual)
    left, length = design.fitted(scores), np.abs(design.adjusted(inner)).mean() / 4
    for _ in range(4):
        step = length * left
        residual = residual - step
        scores, before = _scores(residual), left
        left = design.fitted(scores)
        # The secant says how far the scores move for a step of this length.
        if (moved := step @ (before - left)) <= 0 or left @ left < 0.01:
            break
        length = step @ step / moved
    return design.adjusted(scores)


def _unevenness(residual: Array, design: Design) -> float:
    """The chi-square for the variance and the skew changing with the covariates."""
    z = residual / residual.std()
    return float(design.fitted(z * z).var() / 2 + design.fitted(z * (z * z - 3)).var() / 6) * len(z)
