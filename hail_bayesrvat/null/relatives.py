"""Relatives: each person's value is modelled given those of the relatives who come before them.

That is the mixed model, with covariance V + tau V R V between people, written one person at a time. What is left of the
values is independent again, so every method and every exact tail holds as it is, and a gene costs no more.

For a quantitative trait, the relatives' values give a best linear prediction, which is subtracted, and the resemblance
is the heritability by maximum likelihood. For any other they move eta by a fitted multiple of that prediction. The
genotypes are not adjusted likewise. In sibships of four that keeps about 89% of the noncentrality of the full mixed
model test, and effects are scaled up to match.

People are put in order by their leverage on the covariates, and without covariates by the files' order. Of identical
twins or duplicates, the first who has the trait is kept.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ..data.kinship import DEGREES
from ..data.segments import Segments
from ..data.types import Array

# Up to this many earlier relatives the model is exact. With more, the closest are taken, which bounds the cost.
_MAX_RELATIVES = 16
# Fewer people than this can neither show how alike relatives are, nor matter.
_MIN_PEOPLE = 20
_LEAST_EIGENVALUE = 0.1  # estimated relationships need not be consistent with one another


@dataclass(frozen=True)
class Pairs:
    """Related people, sorted by the later one and then from the closest."""

    later: Array
    earlier: Array
    relationship: Array  # twice the kinship coefficient

    @classmethod
    def of(cls, matrix: sparse.csr_array, key: Array) -> Self:
        """`key` puts people in order. Where it ties, their rows do."""
        pairs = sparse.triu(matrix, 1).tocoo()
        swap, related = key[pairs.row] > key[pairs.col], pairs.data > 0
        later, earlier = np.where(swap, pairs.row, pairs.col), np.where(swap, pairs.col, pairs.row)
        order = np.lexsort((key[earlier], -pairs.data, later))
        order = order[related[order]]
        return cls(later[order].astype(int), earlier[order].astype(int), pairs.data[order].astype(float))

    def second_twins(self, observed: Array) -> Array:
        """Identical twins and duplicated samples share every allele, so only the first of them is kept."""
        return np.unique(
            self.later[(self.relationship > DEGREES["identical"]) & observed[self.earlier] & observed[self.later]]
        )

    def among(self, observed: Array) -> "Relatives | None":
        """With these people numbered from 0."""
        both, number = observed[self.later] & observed[self.earlier], observed.cumsum() - 1
        pairs = Pairs(number[self.later[both]], number[self.earlier[both]], self.relationship[both])
        return Relatives(pairs, int(observed.sum())) if len(Segments.of_runs(pairs.later)) >= _MIN_PEOPLE else None


class Prediction(NamedTuple):
    """Each is (people with an earlier relative,)."""

    shift: Array  # of the linear predictor
    shared: Array  # the part of a rare allele's effect that goes into the shift, as relatives carry it too


@dataclass(frozen=True)
class Predictor:
    """Each person's earlier relatives, turned so that they are uncorrelated whatever tau is."""

    by_person: Segments
    eigenvalue: Array
    link: Array  # to the person
    residual: Array

    def at(self, tau: float) -> Prediction:
        weight = tau * self.link / np.maximum(1 + tau * self.eigenvalue, _LEAST_EIGENVALUE)
        return Prediction(self.by_person.sum(weight * self.residual), self.by_person.sum(weight * self.link))


@dataclass(frozen=True)
class Relatives:
    pairs: Pairs
    n_people: int

    @cached_property
    def _by_person(self) -> Segments:
        return Segments.of_runs(self.pairs.later)

    @property
    def people(self) -> Array:
        """Those with an earlier relative."""
        return self.pairs.later[self._by_person.first]

    def predictor(self, residual: Array, variance: Array) -> Predictor:
        pairs, shape = self.pairs, (self.n_people, self.n_people)
        matrix = sparse.csr_array((pairs.relationship, (pairs.later, pairs.earlier)), shape=shape)
        matrix, sd = matrix + matrix.T, np.sqrt(np.maximum(variance, 1e-30))
        used = Segments.of_sizes(np.minimum(self._by_person.sizes, _MAX_RELATIVES))
        turned = np.empty((3, used.bounds[-1]))
        for size in np.unique(used.sizes).tolist():
            alike = np.flatnonzero(used.sizes == size)
            for own in np.array_split(alike, 1 + len(alike) * size * size // 1_000_000):
                pair = self._by_person.first[own, None] + np.arange(size)
                earlier = pairs.earlier[pair]
                between = matrix[earlier.repeat(size), np.tile(earlier, size).ravel()].reshape(-1, size, size)
                values, vectors = np.linalg.eigh(between * sd[earlier, None] * sd[earlier][:, None])
                rows = np.stack([pairs.relationship[pair] * sd[earlier], residual[earlier] / sd[earlier]], axis=1)
                turned[:, used.first[own, None] + np.arange(size)] = values, *(rows @ vectors).swapaxes(0, 1)
        return Predictor(used, *turned)
