"""The first pass: the marginal likelihood over a grid of beta, from prior draws that all traits share."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ...data.consequence import CLASSES
from ...data.types import Array
from ...null.carriers import CarrierData
from ...null.model import NullModel
from ...pvalues.cauchy import cauchy_combination
from ..regression import INTERVAL_Z
from .estimate import MAX_BETA, Estimate, beta_penalty
from .model import BurdenModel, Saturating, to_numpy

_BETAS = np.sinh(np.linspace(-1, 1, 51) * np.arcsinh(MAX_BETA / 0.03)) * 0.03
_POWERS = np.column_stack([_BETAS, -(_BETAS**2) / 2]).astype(np.float32)
_PENALTY = beta_penalty(_BETAS)[0]
_BURDEN_NODES = np.linspace(0, 1, 15) ** 2.5
MAX_ROUGH_SHARE = 0.3  # of a burden's variance. Where the covariates take more, their part is worked out exactly.
# More than this is the grid's error, in a gene so strong that its peak falls between two betas.
_LEAST_CALIBRATION = -np.log(20)
# The most that a quadratic peak exceeds the grid's best. Beside an exponential fall, a parabola overshoots by far more.
_MOST_BETWEEN_BETAS = 1.03
_GENOTYPES_AT_ONCE = 512
_TESTS_AT_ONCE = 16  # whose likelihood surfaces stay in cache
_cost_tables: WeakKeyDictionary[NullModel, dict[float, Array]] = WeakKeyDictionary()


class Screened(NamedTuple):
    """Each array starts with (genes, traits)."""

    estimate: Estimate
    covariate_share: Array  # of the burden's variance
    mean_z: Array  # (..., annotations) of the prior draws, weighted by the likelihood at the estimate of beta
    calibration: Array  # log P, less the log of the likelihood ratio's own tail


class _Sums:
    """Over each gene's carriers, for each trait and draw."""

    def __init__(self, model: BurdenModel, data: CarrierData, weights: Tensor) -> None:
        carriers, n_draws = data.genes.carriers, weights.shape[1]
        by_gene, members = carriers.genotypes_by_gene, carriers.by_genotype
        residual, self.variance = members.sum(data.residual), members.sum(data.variance)
        leading_class = (model.features[:, : len(CLASSES)] > 0).byte().argmax(dim=1).cpu().numpy()
        class_size = (leading_class[:, None] == np.arange(len(CLASSES))) * members.sizes[:, None]
        linear, variance = np.hstack([residual, class_size], dtype=np.float32), self.variance.astype(np.float32)
        first = np.zeros((len(by_gene), linear.shape[1], n_draws), np.float32)
        self.total, self.mean = np.zeros((*data.shape, n_draws), np.float32), np.empty(len(members))
        # The cost of a normal trait's tilt is its quadratic, for which `total` is enough.
        self.cost = np.zeros((*data.shape, len(_BETAS), n_draws), np.float32) if data.null.step else None
        self.cubed = np.zeros_like(self.total)
        # An exponential cost is too steep to interpolate, and needs no table.
        if tabled := self.cost is not None and not data.null.poisson:
            people, reach = data.node_totals(members).astype(np.float32), _reach(model, weights)
            people = people.reshape(-1, len(members))
            tables = {each: _cost_table(data.null, each)[data.traits] for each in np.unique(reach).tolist()}
        average = np.full(n_draws, 1 / n_draws, np.float32)
        for start in range(0, len(members), _GENOTYPES_AT_ONCE):
            rows = slice(start, start + _GENOTYPES_AT_ONCE)
            burden = model.centred(model.features[rows] @ weights).cpu().numpy()
            self.mean[rows] = mean = burden @ average
            left, right, squared = linear[rows].T, variance[rows].T, burden * burden
            left[data.n_traits :] *= mean
            if tabled:
                shares = _burden_shares(burden / reach[by_gene.owner[rows], None])
            for gene, part in by_gene.within(rows.start, rows.stop):
                first[gene] += left[:, part] @ burden[part]
                self.total[gene] += right[:, part] @ squared[part]
                if self.cost is None:
                    continue
                self.cubed[gene] += right[:, part] @ (squared[part] * np.abs(burden[part]))
                if not tabled:
                    self.cost[gene] += _poisson_cost(right[:, part], burden[part])
                else:
                    counts = people[:, rows][:, part] @ shares[part]
                    self.cost[gene] += tables[reach[gene]] @ counts.reshape(data.n_traits, -1, n_draws)
        self.score = first[:, : data.n_traits]

        # For the covariates' share, each draw's burden is taken as a mix of the three classes' mean burdens.
        mix = (
            first[:, data.n_traits :] / np.maximum(by_gene.sum(class_size * self.mean[:, None] ** 2), 1e-30)[..., None]
        )
        row = members.spread(by_gene.owner * len(CLASSES) + leading_class)
        shape = (len(by_gene) * len(CLASSES), len(row))
        parts = sparse.csc_array((members.spread(self.mean), row, np.arange(len(row) + 1)), shape=shape).tocsr()
        coordinates = data.project(parts).reshape(data.n_traits, len(by_gene), len(CLASSES), -1).swapaxes(0, 1)
        taken = (coordinates @ coordinates.mT @ mix[:, None] * mix[:, None]).sum(axis=2)
        self.free = np.clip(1 - taken / np.maximum(self.total, 1e-30), 1e-4, 1).astype(np.float32)
        for gene, trait in np.argwhere(self.free.mean(axis=2) < 1 - MAX_ROUGH_SHARE).tolist():
            taken = _taken_exactly(model, data, weights, gene, trait)
            self.free[gene, trait] = np.clip(1 - taken / np.maximum(self.total[gene, trait], 1e-30), 1e-4, 1)


def _taken_exactly(model: BurdenModel, data: CarrierData, weights: Tensor, gene: int, trait: int) -> Array:
    """(draws,) the covariates' part of each burden's variance."""
    carriers, sums = data.genes.carriers, np.zeros((data.basis.shape[1], weights.shape[1]))
    start, stop = carriers.genotypes_by_gene.bounds[gene : gene + 2]
    members, own = carriers.by_genotype.take(np.arange(start, stop))
    basis = members.sum(data.carrier_basis[own] * data.variance[own, trait, None]).astype(np.float32)
    for first in range(0, stop - start, 8 * _GENOTYPES_AT_ONCE):
        rows = slice(first, first + 8 * _GENOTYPES_AT_ONCE)
        sums += basis[rows].T @ model.centred(model.features[start:stop][rows] @ weights).cpu().numpy()
    return np.square(data.whitener[trait].T @ sums).sum(axis=0)


def screen(model: BurdenModel, data: CarrierData, n_draws: int, seed: int) -> Screened:
    z = model.draws(n_draws, seed)
    sums, n_tests = _Sums(model, data, model.weights(z)), np.prod(data.shape)
    moments = np.stack([sums.score, sums.total * sums.free], axis=2).reshape(n_tests, 2, -1)
    free = sums.free.reshape(n_tests, 1, -1)

    # Surfaces are (tests, betas, draws), in single precision.
    curve, information = np.empty((n_tests, len(_BETAS))), np.ones(n_tests)
    posterior, expected = np.empty((n_tests, z.shape[1]), np.float32), np.empty_like(curve)
    # Each draw's own best beta, its log likelihood ratio and its curvature.
    variance = np.maximum(moments[:, 1], 1e-30, dtype=float)
    peaks = np.stack([moments[:, 0] / variance, moments[:, 0] ** 2 / variance / 2, -variance])
    for start in range(0, n_tests, _TESTS_AT_ONCE):
        part = slice(start, start + _TESTS_AT_ONCE)
        if sums.cost is None:
            surface = _POWERS @ moments[part]
        else:
            surface = (
                _POWERS[:, :1] * moments[part, :1] - free[part] * sums.cost.reshape(n_tests, len(_BETAS), -1)[part]
            )
            by_draw = surface.mT.reshape(-1, len(_BETAS))
            peaks[:, part] = np.reshape(_parabola(by_draw, by_draw.argmax(axis=1)), (3, len(surface), -1))
            peaks[1, part] = np.minimum(peaks[1, part], _MOST_BETWEEN_BETAS * surface.max(axis=1))
        values = torch.from_numpy(surface)
        highest = values.amax(dim=2, keepdim=True)
        # The floor keeps the power on its fast path, and PyTorch's exp2 is twice as fast as its exp.
        relative = (values - highest).clamp_(min=-50).mul_(1 / np.log(2)).exp2_()
        curve[part] = highest[..., 0].numpy() + np.log(relative.mean(dim=2).numpy(), dtype=float)
        rows = np.arange(len(surface))
        posterior[part] = relative.numpy()[rows, (curve[part] + _PENALTY).argmax(axis=1)]
        if sums.cost is not None:
            weight = relative.numpy()[rows, curve[part].argmax(axis=1)]
            expected[part] = (surface @ weight[..., None])[..., 0] / weight.sum(axis=1, keepdims=True)
    if sums.cost is not None:
        information = -_parabola(expected, curve.argmax(axis=1))[2]

    peak, log_ratio, _ = (values.reshape(data.shape) for values in _parabola(curve, curve.argmax(axis=1)))
    log_ratio, by_gene = data.null.profiled(log_ratio, data.traits), data.genes.carriers.genotypes_by_gene
    weighted = sums.variance * sums.mean[:, None] ** 2
    dose = by_gene.sum(weighted * np.abs(sums.mean[:, None])) / np.maximum(by_gene.sum(weighted), 1e-300)
    log_p = _log_p(data, sums, peaks)
    own_tail = data.null.log_p(log_ratio, peak, information.reshape(data.shape), dose)
    calibration = np.maximum(log_p - own_tail, _LEAST_CALIBRATION)
    penalised = curve + _PENALTY
    beta, height, _ = _parabola(penalised, penalised.argmax(axis=1))
    beta, lower, upper = np.reshape([beta, *_profile_interval(penalised, beta, height)], (3, *data.shape))
    mean_z = posterior @ to_numpy(z).T / posterior.sum(axis=1, keepdims=True)
    estimate = Estimate(log_p, log_ratio, beta, lower, upper, np.ones(data.shape, bool))
    return Screened(estimate, 1 - sums.free.mean(axis=2), mean_z.reshape(*data.shape, -1), calibration)


def _log_p(data: CarrierData, sums: _Sums, peaks: Array) -> Array:
    """(genes, traits) the Cauchy combination of each draw's own likelihood ratio test.

    The marginal likelihood ratio is at its best beta for only the few draws whose burdens have one size, and its
    chi-square tail is too large by as much.
    """
    beta, log_ratio, curvature = peaks.reshape(3, *data.shape, -1).mT
    dose = (sums.cubed / np.maximum(sums.total, 1e-30)).mT
    log_p = data.null.log_p(data.null.profiled(log_ratio, data.traits), beta, -curvature, dose)
    return cauchy_combination(log_p.mT)


def _reach(model: BurdenModel, weights: Tensor) -> Array:
    """(genes,) a power of two that no burden exceeds: an aggregation need not stop at 1."""
    by_gene = model.genes.carriers.genotypes_by_gene
    if isinstance(model.aggregation, Saturating):
        return np.ones(len(by_gene), np.float32)
    largest = np.maximum.reduceat(to_numpy(model.centred(model.features @ weights).amax(dim=1)), by_gene.first)
    if not np.isfinite(largest).all():
        raise FloatingPointError("the aggregation gave no finite burden")
    return np.exp2(np.ceil(np.log2(np.maximum(largest, 1)))).astype(np.float32)


def _burden_shares(burden: Array) -> Array:
    """(genotypes, burden nodes x draws) three-point interpolation weights: exact for a quadratic cost."""
    x, nodes = torch.from_numpy(burden)[:, None], torch.from_numpy(_BURDEN_NODES).float()
    centre = x.clamp(min=1e-9).log2_().mul_(0.4).exp2_().mul_(len(nodes) - 1).round_().clamp_(1, len(nodes) - 2).long()
    a, b, c = (nodes.take(centre + shift) for shift in (-1, 0, 1))
    shares = torch.zeros(len(burden), len(nodes), burden.shape[1])
    for shift, (own, one, other) in zip((-1, 0, 1), ((a, b, c), (b, a, c), (c, a, b)), strict=True):
        shares.scatter_(1, centre + shift, (x - one) * (x - other) / ((own - one) * (own - other)))
    return shares.flatten(1).numpy()


def _poisson_cost(expected: Array, burden: Array) -> Array:
    """(traits, betas, draws) from (traits, genotypes) and (genotypes, draws)."""
    tilts = torch.from_numpy(burden)[:, None] * torch.from_numpy(_POWERS[:, :1])
    cost = tilts.clamp_(max=50).expm1().sub_(tilts).flatten(1).numpy()
    return (expected @ cost).reshape(len(expected), len(_BETAS), -1)


def _cost_table(null: NullModel, reach: float) -> Array:
    """(traits, betas, nodes x burden nodes) the cost of each tilt for one carrier."""
    tables = _cost_tables.setdefault(null, {})
    if reach not in tables:
        cost = null.node_costs(np.arange(len(null.names)), np.outer(_BETAS, _BURDEN_NODES * reach).ravel())
        cost = cost.reshape(*cost.shape[:2], len(_BETAS), -1).swapaxes(1, 2)
        tables[reach] = cost.reshape(*cost.shape[:2], -1).astype(np.float32)
    return tables[reach]


def _parabola(curve: Array, best: Array) -> tuple[Array, Array, Array]:
    """The place, height and second derivative of each row's peak, from the three nodes round `best`."""
    rows, centre = np.arange(len(curve)), np.clip(best, 1, len(_BETAS) - 2)
    left, middle, right = _BETAS[centre - 1], _BETAS[centre], _BETAS[centre + 1]
    value = curve[rows, centre]
    rise, fall = (
        (value - curve[rows, centre - 1]) / (middle - left),
        (curve[rows, centre + 1] - value) / (right - middle),
    )
    second = 2 * (fall - rise) / (right - left)
    slope = rise + second * (middle - left) / 2
    move = np.where((second < 0) & (best == centre), -slope / np.minimum(second, -1e-300), 0)
    move = np.clip(move, left - middle, right - middle)
    return _BETAS[best] + move, curve[rows, best] + slope * move / 2, second


def _profile_interval(curve: Array, beta: Array, height: Array) -> tuple[Array, Array]:
    """The outermost places at which the curve is within the 95% bound of its height."""
    root = np.sqrt(2 * np.maximum(height[:, None] - curve, 0))
    rows, last = np.arange(len(curve)), len(_BETAS) - 1
    limits = []
    for outward, betas, roots in ((-1, _BETAS[::-1], root[:, ::-1]), (1, _BETAS, root)):
        beyond = outward * (betas - beta[:, None]) > 0
        inner = last - (~beyond | (roots <= INTERVAL_Z))[:, ::-1].argmax(axis=1)
        outer = np.minimum(inner + 1, last)
        start = np.where(beyond[rows, inner], betas[inner], beta)
        start_root = roots[rows, inner] * beyond[rows, inner]
        # The root of a log likelihood ratio is nearly linear in beta.
        fraction = (INTERVAL_Z - start_root) / np.maximum(roots[rows, outer] - start_root, 1e-300)
        limits.append(start + np.minimum(fraction, 1) * (betas[outer] - start))
    return limits[0], limits[1]
