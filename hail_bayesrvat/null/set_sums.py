"""The null distribution of a trait summed over disjoint sets of carriers, and the tail of a statistic of those sums."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import fft

from ..data.ld import CarrierSets
from ..data.segments import Segments
from ..data.types import Array
from ..pvalues.convolution import Support, sum_tail
from .carriers import CarrierData
from .discrete import Discrete

# The statistic's terms, given their numbers (trait x sets + set) and the sums at which to take them.
type Terms = Callable[[Array, Array], Array]

_NEGLIGIBLE = 1e-14
_MAX_VALUES = 1 << 16  # complex values multiplied at once


def set_sum_tail(
    data: CarrierData, sets: CarrierSets, terms: Terms, less: float = 0.0, kinds: Array | None = None
) -> Array:
    """(genes, traits) log Pr(a gene's terms add up to at least what they do, less `less`). Sums are of residuals.

    `kinds` (sets,) are whole numbers, equal for sets whose terms have one distribution if their sums are normal
    with one variance.
    """
    log_p, genes = np.zeros(data.shape), np.flatnonzero(sets.by_gene.sizes)
    if not len(genes):
        return log_p
    null, tests = data.null, Segments.of_sizes(np.tile(sets.by_gene.sizes[genes], data.n_traits))
    sums, mean = sets.total(data.residual).T.ravel(), np.zeros(tests.bounds[-1])
    if null.step:
        # Discrete sums are worked out from 0, and the observed one must be exactly one of them.
        mean = sets.total(data.cumulants[1]).T.ravel()
        sums = np.rint((sums + mean) / null.step) * null.step - mean
    numbers = np.arange(len(sums))
    observed = terms(numbers, sums) - tests.spread(less / tests.sizes)

    def of_terms(of_sums: Support, which: Array) -> Support:
        number = of_sums.terms.spread(which)
        return replace(of_sums, value=terms(number, of_sums.value - mean[number]))

    def own_terms(test: int) -> Array:
        return np.arange(*tests.bounds[test : test + 2])

    if isinstance(null, Discrete):

        def deep_support(test: int) -> Support:
            trait, own = np.divmod(own_terms(test), len(sets.variant))
            return of_terms(_whole_support(null, data.of_traits(trait[:1]), sets.of(own)), own_terms(test))

        near, shared = of_terms(discrete_support(null, data, sets), numbers), numbers
    else:
        variance = sets.total(data.variance, 2).T.ravel()

        def deep_support(test: int) -> Support:
            own = own_terms(test)
            reach = 10 + np.sqrt(np.maximum(sums[own] ** 2 / np.maximum(variance[own], 1) - 1, 0).sum())
            n_points = np.full(len(own), int(np.clip(40_000 // len(own), 100, 100 * reach)))
            return of_terms(normal_support(variance[own], reach, n_points), own)

        # Many terms smooth one another's steps, so each needs fewer points.
        tier = tests.spread(np.searchsorted([3, 9, 40], tests.sizes))
        distinct = shared = numbers
        if kinds is not None:
            key = (variance.astype(int) * (kinds.max() + 1) + np.tile(kinds, data.n_traits)) * 4 + tier
            _, distinct, shared = np.unique(key, return_index=True, return_inverse=True)
        n_points = np.array([700, 220, 80, 21])[tier[distinct]]
        near = of_terms(normal_support(variance[distinct], 5.2, n_points), distinct)
    found = sum_tail(near, tests, shared, observed, deep_support, continuous=not null.step)
    log_p[genes] = found.reshape(data.n_traits, -1).T
    return log_p


def normal_support(variance: Array, reach: float, n_points: Array) -> Support:
    """Evenly spaced points, to this many SDs on either side."""
    terms = Segments.of_sizes(n_points)
    z = terms.index * terms.spread(2 * reach / (n_points - 1)) - reach
    log_probability = -z * z / 2
    log_probability -= terms.spread(np.log(np.add.reduceat(np.exp(log_probability), terms.first)))
    return Support(terms, terms.spread(np.sqrt(variance)) * z, log_probability)


def discrete_support(null: Discrete, data: CarrierData, sets: CarrierSets) -> Support:
    """Exact probabilities, from the product of the carriers' generating functions on a window round the mean."""
    top, n_sets = round(1 / null.step), len(sets.variant)
    lowest, highest = _likely_range(null, data, sets)
    needed = (highest - lowest).max(axis=1) + 1
    window = 2 ** np.ceil(np.log2(np.maximum(needed, 4))).astype(int)

    found = []
    for size in np.unique(window):
        chosen = np.flatnonzero(window == size)
        roots = np.exp(-2j * np.pi / size * np.outer(np.arange(top + 1), np.arange(size // 2 + 1)))
        mass = fft.irfft(_generating_function(null, data, sets.of(chosen), roots), size)
        row, trait, cell = np.nonzero(mass > _NEGLIGIBLE)
        start_of_window = lowest[chosen[row], trait]
        total = start_of_window + (cell - start_of_window) % size
        found.append((trait * n_sets + chosen[row], total, np.log(mass[row, trait, cell])))
    term, total, log_probability = (np.concatenate(column) for column in zip(*found, strict=True))
    order = np.argsort(term, kind="stable")
    return Support(Segments.of_sizes(np.bincount(term)), total[order] * null.step, log_probability[order])


def _likely_range(null: Discrete, data: CarrierData, sets: CarrierSets) -> tuple[Array, Array]:
    """(sets, traits) the lowest and the highest sum, in steps."""
    top = round(1 / null.step)
    mean, reach = sets.total(data.cumulants[1]) * top, 7.5 * np.sqrt(sets.total(data.variance, 2)) * top + 5 * top + 4
    most = np.inf if null.poisson else sets.total(data.observed) * top
    return np.maximum(mean - reach, 0).astype(int), np.minimum(mean + reach, most)


def _generating_function(null: Discrete, data: CarrierData, sets: CarrierSets, roots: Array) -> Array:
    """(sets, traits, points) of each set's sum. `roots` (levels, points) has the powers of the points."""
    if null.poisson:
        mean, second = (sets.total(data.cumulants[1], power)[..., None] for power in (1, 2))
        return np.exp((2 * mean - second) * (roots[1] - 1) + (second - mean) / 2 * (roots[1] ** 2 - 1))
    product = np.ones((len(sets.variant), data.n_traits, roots.shape[1]), complex)
    members, stop = sets.members, 0
    while (start := stop) < len(sets.carrier):
        # No factor exceeds 1, so in a long set most points soon fall to nothing, and need no more work.
        current = members.owner[start]
        alive = np.abs(product[current]).max(axis=0) > _NEGLIGIBLE * 1e-4
        stop = start + max(_MAX_VALUES // (data.n_traits * int(alive.sum())), 8)
        stop, points = (stop, slice(None)) if alive.all() else (min(stop, members.bounds[current + 1]), alive)
        carrier, whose = sets.carrier[start:stop], members.owner[start:stop]
        rows = null.probabilities(data.eta[carrier], data.stratum[carrier]) * data.observed[carrier, :, None]
        rows[..., 0] += 1 - data.observed[carrier]
        powers = np.ascontiguousarray(roots[:, points])
        factors = (rows.reshape(-1, len(roots)) @ powers.view(float)).view(complex).reshape(*rows.shape[:2], -1)
        double = sets.copies[start:stop] == 2
        if double.any():
            factors[double] = rows[double] @ powers**2
        product[current : whose[-1] + 1, :, points] *= np.multiply.reduceat(
            factors, Segments.of_runs(whose).first, axis=0
        )
    return product


def _whole_support(null: Discrete, data: CarrierData, sets: CarrierSets) -> Support:
    """One trait's sums over their whole range: exact where the FFT resolves them, else by saddlepoint."""
    top = round(1 / null.step)
    tilts = np.sinh(np.linspace(-1, 1, 161) * np.arcsinh(200 * top)) / 5
    curves = np.empty((3, len(sets.variant), len(tilts)))
    at_once = max(_MAX_VALUES // len(sets.carrier), 1)
    eta, stratum, observed = (values[sets.carrier] for values in (data.eta, data.stratum, data.observed))
    copies = sets.copies[:, None]
    for start in range(0, len(tilts), at_once):
        part = slice(start, start + at_once)
        for order, values in enumerate(null.cumulants(eta + tilts[part] * copies, stratum, 2)):
            curves[order, :, part] = sets.members.sum(values * (observed * copies**order))
    exponent = curves[0] - curves[0][:, [len(tilts) // 2]] - tilts * curves[1]
    saddlepoint = exponent - np.log(np.maximum(2 * np.pi * curves[2] * top**2, 1)) / 2

    # A count of events has no end, but nobody is seen to have two.
    most = sets.total(data.observed) * top + (_likely_range(null, data, sets)[1] + 20 if null.poisson else 0)
    terms = Segments.of_sizes(most[:, 0].astype(int) + 1)
    # Sets are laid end to end on one axis, so that one call interpolates them all.
    knots = np.maximum.accumulate((np.minimum(curves[1] * top, most + 0.5) + terms.first[:, None]).ravel())
    resolved = np.log(100 * _NEGLIGIBLE)
    log_probability = np.minimum(np.interp(np.arange(terms.bounds[-1]), knots, saddlepoint.ravel()), resolved)
    near = discrete_support(null, data, sets)
    exact = near.log_probability > resolved
    point = near.terms.spread(terms.first) + np.rint(near.value * top).astype(int)
    log_probability[point[exact]] = near.log_probability[exact]
    return Support(terms, terms.index * null.step, log_probability)
