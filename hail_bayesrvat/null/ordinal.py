"""The ordinal model, of a heavily tied trait: counts, scales, rounded values, a detection limit, zero inflation.

Ties cannot be ranked into normal residuals. So the liability's residual is rounded to levels, and each stratum of the
cohort keeps its own distribution of them. The tests rest on those observed distributions, not on the liability model.

An effect tilts its stratum's distribution: Pr(level) is proportional to base(level) exp(eta level). No tie is broken at
random.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.special import logsumexp, ndtri, softmax
from torch import Tensor

from ..data.types import Array
from .design import Design
from .discrete import Discrete, given_relatives, maximise_likelihood, mean_shifts
from .interval import fit_liability
from .linear import Linear
from .model import NullModel, NullModelError, column, gather
from .residuals import relative_sd
from .strata import find_strata
from .trait import Trait

_LEVELS = np.linspace(0, 1, 20)
_MAX_RESIDUAL = 4.5
_MAX_RISK_STRATA, _RISK_STRATUM = 8, 1000
_TABLE_UNIT, _TABLE_STEP, _TABLE_REACH = 5.0, 0.04, 130
_TABLE_ETA = _TABLE_UNIT * np.sinh(np.arange(-_TABLE_REACH, _TABLE_REACH + 1) * _TABLE_STEP)


class _CumulantTable:
    """b is a Taylor step from the nearest of some values of eta, at a cost free of the levels."""

    def __init__(self, log_base: Array) -> None:
        rows = []
        for logits in (base + _TABLE_ETA[:, None] * _LEVELS for base in log_base):
            probability = softmax(logits, axis=1)
            deviation = _LEVELS - (mean := probability @ _LEVELS)[:, None]
            squares = probability * deviation**2
            second, third, fourth = squares.sum(1), (squares * deviation).sum(1), (squares * deviation**2).sum(1)
            rows.append([logsumexp(logits, axis=1), mean, second, third, fourth - 3 * second**2])
        self.table = torch.from_numpy(np.stack(rows, axis=1))

    def tensor_cumulants(self, eta: Tensor, stratum: Tensor, order: int) -> list[Tensor]:
        inside = eta.clamp(_TABLE_ETA[0], _TABLE_ETA[-1])
        node = torch.asinh(inside / _TABLE_UNIT).div_(_TABLE_STEP).round_().long() + _TABLE_REACH
        step = inside - torch.from_numpy(_TABLE_ETA).to(eta.device).take(node)
        row = node + stratum.to(eta.device) * len(_TABLE_ETA)
        b, mean, second, third, fourth = (values.to(eta.device).take(row) for values in self.table)
        mean_here = mean + step * (second + step * (third / 2 + step * fourth / 6))
        b = b + step * (mean + step * (second / 2 + step * (third / 6 + step * fourth / 24)))
        values = [b + (eta - inside) * mean_here, mean_here]
        if order > 1:
            values += [(second + step * (third + step * fourth / 2)).clamp_(min=0), third + step * fourth, fourth]
        return values[: order + 1]

    def cumulants(self, eta: Array, stratum: Array, order: int) -> list[Array]:
        return [value.numpy() for value in self.tensor_cumulants(torch.from_numpy(eta), torch.tensor(stratum), order)]


@dataclass(frozen=True, eq=False)
class Ordinal(Discrete):
    step = float(_LEVELS[1])

    stratum: Array  # (samples, traits) uint8, from 0 in each trait
    n_strata: Array  # (traits,)
    log_base: Array  # (all traits' strata, levels)
    span: Array  # (traits,) residual SDs of the liability from the lowest level to the highest
    log_odds_per_tilt: Array  # (traits,) of the mean level, read as a share of successes

    @cached_property
    def _table(self) -> _CumulantTable:
        return _CumulantTable(self.log_base)

    @cached_property
    def _first_stratum(self) -> Array:
        return self.n_strata.cumsum() - self.n_strata

    @cached_property
    def _stratum_variance(self) -> Array:
        return self.cumulants(np.zeros(len(self.log_base)), np.arange(len(self.log_base)), 2)[2]

    def tensor_cumulants(self, eta: Tensor, stratum: Tensor, order: int) -> list[Tensor]:
        return self._table.tensor_cumulants(eta, stratum, order)

    def probabilities(self, eta: Array, stratum: Array) -> Array:
        return torch.from_numpy(self.log_base[stratum] + eta[..., None] * _LEVELS).softmax(dim=-1).numpy()

    def distributions(self, samples: Array, traits: Array) -> tuple[Array, Array]:
        stratum = gather(self.stratum, samples, traits) + self._first_stratum[traits]
        return gather(self.eta, samples, traits).astype(float), stratum

    def nodes(self, traits: Array) -> tuple[Array, Array]:
        own = np.minimum(np.arange(self.n_strata.max()), self.n_strata[traits, None] - 1)
        return np.zeros(own.shape), own + self._first_stratum[traits, None]

    def node_weights(self, eta: Array, stratum: Array, variance: Array, traits: Array) -> list[tuple[Array, Array]]:
        # The strata have taken the covariates' effects, so eta is small.
        return [(stratum - self._first_stratum[traits], variance / self._stratum_variance[stratum])]

    def standard_tilt(self, traits: Array) -> Array:
        return self.span[traits]

    def conjugate_scale(self, traits: Array) -> Array:
        return self.log_odds_per_tilt[traits]

    def untied(self, design: Design, seed: int) -> Linear:
        """For one trait: normal residuals, each drawn from its level's share of the person's own distribution."""
        people, trait = np.flatnonzero(observed := self.variance[:, 0] > 0), np.zeros(1, int)
        residual, chance = self.residual[people, 0], self.probabilities(*self.distributions(people, trait))[:, 0]
        cell = np.arange(len(people)), np.rint((residual + chance @ _LEVELS) / self.step).astype(int)
        quantile = chance.cumsum(axis=1)[cell] - chance[cell] * np.random.default_rng(seed).random(len(people))
        normal = design.adjusted(ndtri(np.clip(quantile, 1e-9, 1 - 1e-9)))
        normal /= np.sqrt(normal @ normal / design.freedom)
        return Linear(
            **{name: getattr(self, name) for name in ("names", "unit", "resemblance")},
            residual=column(observed, normal),
            variance=column(observed, 1),
            whitener=design.whitener[None],
            scale=self.scale / np.mean(residual * normal),
            degrees_of_freedom=np.array([design.freedom]),
        )


def fit_ordinal(trait: Trait, design: Design, predictions: Sequence[Array | None]) -> list[NullModel]:
    return [_fit(trait, design, prediction) for prediction in predictions]


def _fit(trait: Trait, design: Design, prediction: Array | None) -> Ordinal:
    columns = design.columns
    # A prediction is not on the liability's scale, so its coefficient is fitted.
    if prediction is not None and (length := np.linalg.norm(free := design.adjusted(prediction))) > 1e-9:
        columns = np.column_stack([columns, free / length])
    liability = fit_liability(trait.values, columns)
    residual = np.clip(liability.residual, -_MAX_RESIDUAL, _MAX_RESIDUAL)
    if liability.explained > 1 - 1e-5 or residual.std() < 1e-2:
        raise NullModelError("the covariates separate its values")

    # How much of a person's variance the ties take depends on their expected value, so that is always a stratum.
    n_risks = np.clip(len(residual) // _RISK_STRATUM, 1, _MAX_RISK_STRATA)
    fitted = liability.mean.round(9)
    risk = np.searchsorted(np.quantile(fitted, np.arange(1, n_risks) / n_risks, method="lower"), fitted)
    if design.rank > 1:
        variance = np.bincount(risk, residual**2) / np.maximum(np.bincount(risk), 1)
        residual = residual / relative_sd(residual, variance[risk], design)
        residual = np.clip(residual, -_MAX_RESIDUAL, _MAX_RESIDUAL)
    span = np.ptp(residual)
    level = np.rint((residual - residual.min()) / span / Ordinal.step).astype(np.uint8)
    stratum = find_strata(level, fitted, design.bins, risk).astype(int)

    shape = (stratum.max() + 1, len(_LEVELS))
    counts = np.bincount(stratum * shape[1] + level, minlength=np.prod(shape)).reshape(shape)
    # A hundredth of a person keeps a stratum that has only one level from having no variance.
    smoothed = counts + 0.01 * counts.sum(axis=0) / len(level) + 1e-200
    log_base = np.log(smoothed / smoothed.sum(axis=1, keepdims=True))
    table, y = _CumulantTable(log_base), _LEVELS[level]
    eta = maximise_likelihood(y, design.columns, lambda at: table.cumulants(at, stratum, 2), np.zeros(len(y)))
    eta, resemblance, seen = given_relatives(y, eta, design, lambda at, who: table.cumulants(at, stratum[who], 2), span)
    eta = eta.astype(np.float32).astype(float)  # as it is stored
    _, mean, variance = table.cumulants(eta, stratum, 2)
    return Ordinal(
        names=np.array([trait.name]),
        unit=np.array(["SD"]),
        residual=column(trait.observed, y - mean),
        variance=column(trait.observed, np.maximum(variance, 1e-30)),
        whitener=design.weighted_whitener(variance)[None],
        scale=np.array([np.sqrt(1 - liability.explained) / span / seen]),
        resemblance=np.array([resemblance]),
        eta=column(trait.observed, eta),
        mean_shifts=mean_shifts(table.cumulants, eta, stratum),
        stratum=column(trait.observed, stratum, np.uint8),
        n_strata=np.array([len(log_base)]),
        log_base=log_base,
        span=np.array([span]),
        log_odds_per_tilt=np.array([variance.mean() / (y.mean() * (1 - y.mean()))]),
    )
