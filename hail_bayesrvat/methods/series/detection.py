"""The P value: the null tail of the Bayes factor, with its prior on the effect's size put at the edge of detection.

Weaker effects could not be found, and stronger ones are found anyway.

Each architecture has its share in place of its prior. Where a rare disease puts protective effects out of any test's
reach, their share goes to the harmful ones.
"""

from abc import ABC, abstractmethod
from itertools import pairwise

import numpy as np
import torch

from ...data.ld import CarrierSets
from ...data.segments import Segments
from ...data.types import Array
from ...null.carriers import CarrierData
from ...null.discrete import Discrete
from ...null.set_sums import discrete_support, normal_support
from ...pvalues.convolution import Support
from ...pvalues.monte_carlo import FAR_BELOW, Mixtures
from .architectures import IS_WEAK, N_LEVELS, OPPOSED, WEAK_EFFECT, chances
from .ratios import Ratios

_NONCENTRALITY = 30.0
_MAX_EFFECT = 6  # times the null model's typical effect
_MAX_Z = 6.0  # no variant's own effect need be more standard errors than this
# A normal sum's support, for the near and the far tail: its reach in SDs, and the most that a step moves a log ratio.
_REACH, _RISE = (4.2, 9.0), (1.2, 0.25)
_LEAST_REST = 0.3  # of the cohort's variance outside a gene's carriers. Less is taken as this, which is safe.
_POINTS_AT_ONCE = 1 << 15
# Normal traits share their null draws in a gene of this many sets, if they have nearly its typical information.
_SHARED_FROM, _SHARED_ABOVE, _SHARED_WITHIN = 20, 0.7, 0.2


def detection_log_p(data: CarrierData, sets: CarrierSets, level: Array, share: Array, seed: int) -> Array:
    """(genes, traits) `level` is each variant's, and `share` each architecture's weight."""
    if not len(sets.variant):
        return np.zeros(data.shape)
    family = _DiscreteTests if isinstance(data.null, Discrete) else _NormalTests
    return family(data, sets, level, share).log_p(seed)


class _Tests(ABC):
    """A term is one set of carriers in one test. A column is a trait or, after those, a typical one."""

    points: Array  # (tests,) a measure of each one's memory

    def __init__(self, data: CarrierData, sets: CarrierSets, level: Array, share: Array) -> None:
        self.share = share
        self.data, self.sets, self.level, self.gene = data, sets, level[sets.variant], sets.by_gene.owner
        self.chance = chances(self.level, sets.by_gene.spread(sets.by_gene.sizes))
        self.relative = np.where(IS_WEAK[self.level], WEAK_EFFECT, 1)
        # Traits with much the same information for each person share their effects' sizes.
        information = 2 ** (np.rint(4 * np.log2(data.null.total_variance[data.traits] / data.genes.n_samples)) / 4)
        self.information, self.kind = np.unique(information, return_inverse=True)
        self.alleles, self.count = (sets.total(np.ones((len(data.variance), 1)), power) for power in (1, 2))
        self.effect = np.stack([self._effects(self.count[:, 0] * each) for each in self.information])
        self._prepare(sets.total(data.variance, 2))

    @abstractmethod
    def _prepare(self, variance: Array) -> None:
        """Calls `_lay_out`, and sets `points`."""

    def _lay_out(self, variance: Array) -> None:
        """From (sets, columns), in an order that does not depend on that of the variants."""
        own, column = np.nonzero(variance > 0)
        test = self.gene[own] * variance.shape[1] + column
        order = np.argsort(_keys(test * N_LEVELS + self.level[own], variance[own, column]))
        self.set, self.column, self.tests = own[order], column[order], Segments.of_runs(test[order])
        self.variance, self.stand_in = variance[self.set, self.column], np.arange(len(self.tests))
        self.cells = self.gene[self.set[self.tests.first]], self.column[self.tests.first]
        self.sums = self.sets.total(self.data.residual)[self.set, np.minimum(self.column, self.data.n_traits - 1)]

    def _rest(self, tests: Array) -> tuple[Array, Array]:
        """As `Mixtures` takes them. The other covariates hold the sums in a little too, which is safe."""
        data, gene, column = self.data, self.cells[0][tests], self.cells[1][tests]
        whole = np.append(data.null.total_variance[data.traits], self.information * data.genes.n_samples)[column]
        # A homozygote's value is twice in a sum and once in the total.
        slope = (self.sets.by_gene.sum(self.alleles) / np.maximum(self.sets.by_gene.sum(self.count), 1))[gene, 0]
        variance, whole = self.tests.sum(self.variance)[tests], whole / slope**2
        share = np.maximum(1 - variance / whole, _LEAST_REST)
        return np.maximum(whole, variance / (1 - _LEAST_REST)) * share, share

    def _effects(self, variance: Array) -> Array:
        """(genes, architectures) those of a normal trait with these variances of the sets' sums."""
        keys = _keys(self.gene * N_LEVELS + self.level, variance)
        _, first, count = np.unique(keys, return_index=True, return_counts=True)
        gene, chance, variance = self.gene[first], self.chance[first], variance[first, None] * self.relative[first] ** 2
        by_gene = Segments(np.searchsorted(gene, np.arange(len(self.data.genes) + 1)))
        mean, acting = chance * (1 - 2 * OPPOSED) ** 2, chance * count[:, None]
        square = _NONCENTRALITY / np.maximum(by_gene.sum(acting * variance), 1e-30)
        for _ in range(4):
            own = np.minimum(square[gene] * variance, _MAX_Z**2)
            # Whether a variant acts is a guess until its effect is a few standard errors.
            found = by_gene.sum(acting * own * (mean + (1 - mean) * own / (own + 6)))
            square *= np.minimum(_NONCENTRALITY / np.maximum(found, 1e-30), 1e6) ** 0.8
        return np.sqrt(square)

    def _largest_tilt(self, traits: Array) -> Array:
        return _MAX_EFFECT * self.data.null.typical_effect * self.data.null.standard_tilt(traits)

    def _tilts(self, terms: Array, turn: Array | int = 1) -> Array:
        """(terms, signs, architectures) those of acting variants, for a trait that `turn` may reverse."""
        own, column, null = self.set[terms], self.column[terms], self.data.null
        trait = self.data.traits[np.minimum(column, self.data.n_traits - 1)]
        most = (self._largest_tilt(trait)[:, None] * self.relative[own])[:, None]
        effect = self.effect[self.kind[column], self.gene[own]] * self.relative[own]
        effect = np.minimum(effect, _MAX_Z / np.sqrt(self.variance[terms, None]))[:, None] * [[1], [-1]]
        return np.clip(null.tilt_as_far_as(effect * turn, trait) * turn, -most, most)

    @abstractmethod
    def _distinct(self, terms: Array, *, far: bool) -> tuple[Array, Ratios, Support]:
        """Each term's number among the distinct ones, and their ratios and support."""

    def _ratios(self, terms: Array) -> tuple[Array, Ratios]:
        return self._distinct(terms, far=False)[:2]

    def _sign_weights(self, tests: Array) -> Array:
        """(tests, signs, architectures)"""
        return np.full((len(tests), 2, 1), 0.5)

    def log_p(self, seed: int) -> Array:
        log_p, tests = np.zeros(len(self.tests)), np.flatnonzero(self.cells[1] < self.data.n_traits)
        result, real = np.zeros(self.data.shape), tests
        for far in (False, True):
            for first, stop in pairwise(Segments.of_runs(self.points[tests].cumsum() // _POINTS_AT_ONCE).bounds):
                log_p[tests[first:stop]] = self._log_p(tests[first:stop], seed, far=far)
            tests = np.flatnonzero(log_p < np.log(FAR_BELOW))
        result[self.cells[0][real], self.cells[1][real]] = log_p[real]
        return result

    def _log_p(self, tests: Array, seed: int, *, far: bool) -> Array:
        drawn, drawn_for = np.unique(tests if far else self.stand_in[tests], return_inverse=True)
        by_test, terms = self.tests.take(drawn)
        numbers, ratios, support = self._distinct(terms, far=far)
        salt = self.sets.by_gene.sum(self.count[:, 0]).astype(int)[self.cells[0][drawn]]
        table = ratios.at(support.terms.owner, support.value)
        log_weight = torch.from_numpy(np.log(self._sign_weights(drawn) * self.share)).flatten(1).float()
        mixtures = Mixtures(by_test, numbers, support, table, log_weight, *self._rest(drawn), salt, seed)
        if not np.array_equal(drawn, tests):
            by_test, terms = self.tests.take(tests)
            numbers, ratios = self._ratios(terms)
        observed = torch.from_numpy(by_test.sum(ratios.at(numbers, self.sums[terms]).numpy()))
        log_bf = (observed + log_weight[drawn_for]).logsumexp(dim=1).numpy()
        return mixtures.far_tail(log_bf) if far else mixtures.near_tail(log_bf, drawn_for)


class _NormalTests(_Tests):
    def _prepare(self, variance: Array) -> None:
        typical, by_gene, n_traits = self.count * self.information, self.sets.by_gene, self.data.n_traits
        if n_traits == 1 and np.array_equal(typical, variance):
            self._lay_out(variance)
        else:
            # The typical trait stands in only for P values above FAR_BELOW, which decide nothing.
            shared = (by_gene.sizes >= _SHARED_FROM)[:, None] & (self.information[self.kind] >= _SHARED_ABOVE)
            for weight in (self.chance * self.relative**2).T[:2, :, None]:
                own, usual = by_gene.sum(weight * variance), by_gene.sum(weight * typical)[:, self.kind]
                shared &= np.abs(own - usual) <= _SHARED_WITHIN * usual
            self._lay_out(np.hstack([variance, typical]))
            test = np.zeros((len(by_gene), n_traits + len(self.information)), int)
            test[self.cells] = self.stand_in
            self.stand_in[test[:, :n_traits][shared]] = test[:, n_traits + self.kind][shared]
            self.kind = np.append(self.kind, np.arange(len(self.information)))
        # Terms share their points, unless the gene is small.
        self.points = 2 * self.tests.sizes + 40

    def _shared(self, terms: Array) -> tuple[Array, Array, Array, Array]:
        """Each term's number among the distinct ones, and their tilts, chances and variances."""
        own = self.set[terms]
        kind = (self.kind[self.column[terms]] * len(self.data.genes) + self.gene[own]) * N_LEVELS + self.level[own]
        _, first, numbers = np.unique(_keys(kind, self.variance[terms]), return_index=True, return_inverse=True)
        return numbers, self._tilts(terms[first]), self.chance[own[first]], self.variance[terms[first], None, None]

    def _ratios(self, terms: Array) -> tuple[Array, Ratios]:
        numbers, tilt, chance, variance = self._shared(terms)
        return numbers, Ratios.of(tilt, chance, tilt * tilt * variance / 2)

    def _distinct(self, terms: Array, *, far: bool) -> tuple[Array, Ratios, Support]:
        numbers, tilt, chance, variance = self._shared(terms)
        cost = tilt * tilt * variance / 2
        # A variant that can decide the Bayes factor alone needs fine steps.
        step = np.clip(_RISE[far] / np.sqrt(2 * cost[:, 0] * chance).max(axis=1), 0.04, 1)
        support = normal_support(variance.ravel(), _REACH[far], 2 * np.ceil(_REACH[far] / step).astype(int))
        return numbers, Ratios.of(tilt, chance, cost), support


class _DiscreteTests(_Tests):
    def _prepare(self, variance: Array) -> None:
        data, sets = self.data, self.sets
        assert isinstance(data.null, Discrete)
        self._lay_out(variance)
        # Each test is turned so that its rarer outcome is the higher. Which one is called a case cannot then matter.
        mean = sets.total(data.cumulants[1])
        turned = sets.by_gene.sum(2 * mean - sets.total(data.observed)) > 0
        self.turn, self.mean = self.tests.spread(np.where(turned[self.cells], -1, 1)), mean[self.set, self.column]
        self.sums *= self.turn
        self.support, self.number = discrete_support(data.null, data, sets), self.column * len(self.gene) + self.set
        self.points = self.tests.sum(self.support.terms.sizes[self.number])
        self.farthest = data.null.farthest_effects(data.traits, self._largest_tilt(data.traits))

    def _sign_weights(self, tests: Array) -> Array:
        """Protection from a rare disease may be out of any test's reach, and must not outweigh a few more cases."""
        gene, column = self.cells[0][tests], self.cells[1][tests]
        farthest = np.where(
            self.turn[self.tests.first[tests], None] > 0, self.farthest[column], self.farthest[column, ::-1]
        )
        weight = np.minimum(self.effect[self.kind[column], gene][:, None], farthest[..., None]) ** 6 + 1e-300
        return np.maximum(weight / weight.sum(axis=1, keepdims=True), 1e-12)

    def _distinct(self, terms: Array, *, far: bool) -> tuple[Array, Ratios, Support]:
        turn, (by_term, point) = self.turn[terms], self.support.terms.take(self.number[terms])
        start = np.where(turn < 0, by_term.bounds[1:] - 1, by_term.first)
        point = point[by_term.spread(start) + by_term.index * by_term.spread(turn)]
        value = (self.support.value[point] - by_term.spread(self.mean[terms])) * by_term.spread(turn)
        support = Support(by_term, value, self.support.log_probability[point])
        ratios = Ratios.on(support, self._tilts(terms, turn[:, None, None]), self.chance[self.set[terms]])
        # Null draws would never reach most of the points.
        return np.arange(len(terms)), ratios, support if far else support.likelier_than(1e-6)


def _keys(group: Array, variance: Array) -> Array:
    return group << 32 | variance.astype(np.float32).view(np.int32)
