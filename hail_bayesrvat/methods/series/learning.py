"""Priors learned from a study's own strongest genes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from ...data.segments import Segments
from ...data.types import Array
from ...null.carriers import CarrierData
from .architectures import ARCHITECTURES, is_missense, priority, ranked_levels, unscored_levels
from .posterior import Posterior, log_ratios
from .priors import SeriesPriors, agreement, harm_of

_PROMISING = np.log(20)
MAX_GENES = 200
_GENE_PRIOR = 0.005
# In log likelihood: what a further score must gain, and what the chosen ones must gain over the default weights.
_TO_ADD, _TO_REPLACE = 1.5, 2.0
_MAX_STEPS = 8
_DEFAULTS_WORTH = 30  # genes


@dataclass(frozen=True)
class GeneEvidence:
    """One gene's, for one trait. It holds sums over carriers, and nothing of any one person."""

    log_bf: float  # with no use of the scores, so that choosing by it favours none of them
    level: Array  # (variants,) likewise
    scores: Array  # (variants, scores)
    log_ratio: Array  # from `log_ratios`

    @classmethod
    def of(cls, data: CarrierData) -> dict[int, Self]:
        """For each promising gene of the batch, that of its strongest trait."""
        genes, level, found = data.genes, unscored_levels(data.genes), dict[int, Self]()
        sets, scores = genes.ld.sets_by(priority(level)), genes.scores * ~np.isnan(genes.score_medians)
        for trait in range(data.n_traits):
            ratio = log_ratios(data.of_traits([trait]), sets)
            log_bf = Posterior(genes.variants, ratio, level, SeriesPriors().probabilities).log_bf
            for gene in np.flatnonzero(log_bf > _PROMISING).tolist():
                if gene not in found or log_bf[gene] > found[gene].log_bf:
                    own = slice(*genes.variants.bounds[gene : gene + 2])
                    found[gene] = cls(log_bf[gene], level[own].copy(), scores[own].copy(), ratio[..., own].copy())
        return found


def learn(genes: Sequence[GeneEvidence], score_names: Sequence[str]) -> SeriesPriors:
    """The scores by forward selection on the marginal likelihood, and then the architectures by EM.

    Signs are chosen with the scores. Without clear evidence, the scores keep their default weights.
    """
    if not genes:
        return SeriesPriors()
    genes = sorted(genes, key=lambda gene: -gene.log_bf)[:MAX_GENES]
    by_gene, usual = Segments.of_sizes(np.array([len(gene.level) for gene in genes])), SeriesPriors().probabilities
    level, scores = np.concatenate([gene.level for gene in genes]), np.vstack([gene.scores for gene in genes])
    log_ratio = np.concatenate([gene.log_ratio for gene in genes], axis=-1)

    def posterior(weights: Array, probabilities: Array = usual) -> Posterior:
        return Posterior(by_gene, log_ratio, ranked_levels(by_gene, level, harm_of(scores, weights)), probabilities)

    def fit(weights: Array) -> float:
        return np.logaddexp(0, posterior(weights).log_bf + logit(_GENE_PRIOR)).sum()

    varies, weights = scores.any(axis=0) * 1.0, np.zeros(len(score_names))
    steps, best = [sign * row for row in np.diag(varies) if row.any() for sign in (1, -1)], fit(weights)
    for _ in range(_MAX_STEPS if steps else 0):
        gains = np.array([fit(weights + step) for step in steps]) - best
        if gains.max() < _TO_ADD:
            break
        weights, best = weights + steps[gains.argmax()], best + gains.max()
        # Only those that did best are tried again, which keeps hundreds of scores affordable.
        steps = [steps[index] for index in np.argsort(-gains)[:12]]
    by_name: dict[str, float] | None = dict(zip(score_names, weights.tolist(), strict=True))
    if best < fit(default := agreement(by_gene, scores, is_missense(level), varies)) + _TO_REPLACE:
        weights, by_name = default, None

    probabilities = usual
    for _ in range(10):
        found = posterior(weights, probabilities)
        counts = found.weight.sum(axis=1) @ expit(found.log_bf + logit(_GENE_PRIOR)) + _DEFAULTS_WORTH * usual
        probabilities = counts / counts.sum()
    return SeriesPriors(by_name, dict(zip(ARCHITECTURES, probabilities.tolist(), strict=True)))
