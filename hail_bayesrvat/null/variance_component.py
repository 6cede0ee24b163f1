"""The variance component of a generalised linear mixed model, as GMMAT and SAIGE fit it: by PQL, with AI-REML.

The tests do not use its fitted values. Those depend on a person's own outcome, and the exact tails need a
distribution that does not: see `relatives`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from ..data.segments import Segments
from ..data.types import Array
from .model import NullModel

# People times the square of the largest family's size, which is the work of one inverse. Larger families are cut.
_MAX_WORK = 2e8
_MAX_ITERATIONS, _TOLERANCE, _MAX_STEP = 60, 1e-4, 0.5


@dataclass(frozen=True)
class Families:
    """A block-diagonal relationship matrix."""

    members: list[Array]  # for each size, (families, size)
    blocks: list[Array]  # likewise (families, size, size)

    @classmethod
    def of(cls, relationship: sparse.csr_array, scale: float = 1.0) -> Self:
        """A person without a diagonal entry is taken as not inbred."""
        matrix = sparse.csr_array(relationship + sparse.diags_array((relationship.diagonal() == 0) * 1.0))
        order, label = reverse_cuthill_mckee(matrix, symmetric_mode=True), connected_components(matrix)[1]
        starts = Segments.of_runs(label[order]).index % int(np.sqrt(_MAX_WORK / len(order))) == 0
        families, members, blocks = Segments.of_runs(starts.cumsum()), [], []
        for size in np.unique(families.sizes).tolist():
            members.append(own := order[families.first[families.sizes == size, None] + np.arange(size)])
            values, vectors = np.linalg.eigh(
                matrix[own.repeat(size), np.tile(own, size).ravel()].reshape(-1, size, size)
            )
            # Estimated relationships need not be consistent with one another.
            blocks.append(vectors * (scale * np.maximum(values, 0))[:, None] @ vectors.mT)
        return cls(members, blocks)

    def joined(self, blocks: list[Array]) -> sparse.csr_array:
        rows = np.concatenate([own.repeat(own.shape[1]) for own in self.members])
        columns = np.concatenate([np.tile(own, own.shape[1]).ravel() for own in self.members])
        return sparse.csr_array((np.concatenate([block.ravel() for block in blocks]), (rows, columns)))

    def precision(self, tau: float, variance: Array) -> sparse.csr_array:
        """The inverse of diag(1 / variance) + tau R."""
        pairs = zip(self.members, self.blocks, strict=True)
        return self.joined([_inverse(tau * block + np.eye(own.shape[1]) / variance[own, None]) for own, block in pairs])


def _inverse(blocks: Array) -> Array:
    return np.linalg.inv(blocks) if blocks.shape[1] > 1 else 1 / blocks


class MixedModel(NamedTuple):
    tau: float
    fixed: Array  # the covariates' part of eta, with any offset
    eta: Array


def variance_component(
    model: NullModel, observed: Array, columns: Array, relationship: sparse.csr_array
) -> float | None:
    """Of one trait, from its model of unrelated people. It is in log odds, log hazards or SDs, squared."""
    people, only = np.flatnonzero(observed), np.zeros(1, int)
    eta, stratum = (values[:, 0] for values in model.distributions(people, only))
    y, unit = model.residual[people, 0] + model.cumulants(eta, stratum, 1)[1], model.standard_tilt(only)[0]
    families = Families.of(relationship[people][:, people], unit**2)
    fit = fit_mixed_model(y, eta, columns, lambda at: model.cumulants(at, stratum, 2), families)
    return None if fit is None else float(fit.tau)


def fit_mixed_model(
    y: Array, start: Array, columns: Array, cumulants: Callable[[Array], list[Array]], families: Families
) -> MixedModel | None:
    """Eta is `start` + columns x effects + u, where u has the covariance tau R. None if it does not converge."""
    relationship, tau, eta, last, pace = families.joined(families.blocks), 0.0, start, 0.0, 1.0
    for _ in range(_MAX_ITERATIONS):
        _, mean, variance = cumulants(eta)
        variance = np.maximum(variance, 1e-10)
        working, precision = eta - start + (y - mean) / variance, families.precision(tau, variance)
        weighted = precision @ columns
        covariance = np.linalg.pinv(columns.T @ weighted, hermitian=True)
        effects = covariance @ (working @ weighted)
        residual = precision @ (working - columns @ effects)  # P working, where P projects out the covariates
        shared = relationship @ residual
        fixed = start + columns @ effects
        before, eta = eta, fixed + tau * shared

        trace = (precision * relationship).sum() - (covariance * (weighted.T @ (relationship @ weighted))).sum()
        information = shared @ (precision @ shared) - (shared @ weighted) @ covariance @ (shared @ weighted)
        step = max((shared @ residual - trace) / max(information, 1e-300), -tau)
        if abs(step) <= _TOLERANCE * tau and np.abs(eta - before).max() < 10 * _TOLERANCE:
            return MixedModel(tau + step, fixed, eta)
        # Eta follows a step late, so for a rare trait full steps would swing ever wider.
        pace = pace / 2 if step * last < 0 else min(pace * 1.5, 1)
        tau, last = tau + min(pace * step, _MAX_STEP), step
    return None
