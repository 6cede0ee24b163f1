"""What `series` believes before it sees a gene: which scores to trust, and how common each architecture is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...data.segments import Segments
from ...data.types import Array
from ...failures import require
from .architectures import ARCHITECTURES

_LEAST_SHARE = 1e-3
_AGREEMENT_ROUNDS = 3


@dataclass(frozen=True)
class SeriesPriors:
    """Weights, of which only the ratios matter.

    scores
        By name. A negative weight says that low values are the harmful ones. A score that is not named has 0.
        With None, each gene weighs them by how well they agree with one another.
    architectures
        By name. One that is not named keeps its default prior probability.
    """

    scores: Mapping[str, float] | None = None
    architectures: Mapping[str, float] = field(default_factory=dict)

    def check(self, score_names: Sequence[str]) -> None:
        for given, known in ((self.scores or {}, score_names), (self.architectures, ARCHITECTURES)):
            unknown = sorted(set(given) - set(known))
            require(not unknown, f"priors: {unknown} are not among {list(known)}.")
        require(bool(np.isfinite(self.score_weights(score_names)).all()), "priors: a score's weight is not finite.")
        positive = all(0 < weight < np.inf for weight in self.architectures.values())
        require(positive, "priors: an architecture's weight is not a positive number.")

    def score_weights(self, names: Sequence[str]) -> Array:
        return np.array([(self.scores or {}).get(name, 0) for name in names], float)

    @property
    def probabilities(self) -> Array:
        """(architectures,)"""
        weights = np.array([self.architectures.get(name, each.prior) for name, each in ARCHITECTURES.items()])
        return weights / weights.sum()

    @property
    def shares(self) -> Array:
        """(architectures,) the weights of the P value's statistic, which move in proportion to the probabilities."""
        weights = self.probabilities * [each.share / each.prior for each in ARCHITECTURES.values()]
        return weights / weights.sum()


def agreement(by_gene: Segments, scores: Array, missense: Array, varies: Array) -> Array:
    """(variants, scores) weights: roughly, the first principal component of each gene's missense variants' scores.

    Scores that see the same harm agree, and a useless or reversed one agrees with none. Each keeps the weight of a
    chance correlation, so a small gene weighs all nearly alike. No trait is looked at, so P stays exact.
    """
    own = by_gene.where(missense)
    count, chosen = np.maximum(own.sizes, 1)[:, None], scores[missense]
    centred = chosen - own.spread(own.sum(chosen) / count)
    # The small term keeps the rounding error of a score that is constant in a gene from counting.
    standard = centred / own.spread(np.sqrt(own.sum(centred * centred) + 1e-12))
    weights = np.tile(varies * 1.0, (len(own), 1))
    for _ in range(_AGREEMENT_ROUNDS):
        weighted = standard * own.spread(weights)
        with_others = own.sum(standard * (weighted.sum(axis=1, keepdims=True) - weighted))
        weights = (np.maximum(with_others, 0) + count**-0.5) * varies
        weights /= weights.max(axis=1, keepdims=True, initial=1e-30)
    return by_gene.spread(weights)


def harm_of(scores: Array, weights: Array) -> Array | None:
    """(variants,) one less the weighted geometric mean of the shares of the run's variants that score as badly.

    `scores` are on their phred scale, and `weights` broadcast against them. It is None where no score has a weight.
    """
    if not weights.any():
        return None
    log_share = scores * np.log(1e-6)
    if (weights < 0).any():
        log_share = np.where(weights < 0, np.log(np.maximum(-np.expm1(log_share), _LEAST_SHARE)), log_share)
    return -np.expm1((log_share * np.abs(weights)).sum(axis=1) / np.abs(weights).sum(axis=-1))
