"""The allelic series test: annotations set each variant's chance of acting, and those that act share an effect."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ...data.ld import CarrierSets
from ...data.types import Array
from ...failures import require
from ...null.carriers import CarrierData
from ..base import Details, Fit, Keyed, Method
from .architectures import ARCHITECTURES, is_missense, priority, ranked_levels, unscored_levels
from .detection import detection_log_p
from .posterior import Posterior, log_ratios
from .priors import SeriesPriors, agreement, harm_of

__all__ = ["Series", "SeriesPriors"]

# Outcomes rarer than 1e-14 are never drawn. Between these P values the draws give way to the bound P <= 1 / BF.
_DRAWN, _BOUNDED = np.log(1e-12), np.log(1e-16)

type _Sets = tuple[CarrierSets, Array]  # with each variant's level


@dataclass(frozen=True)
class Series(Method):
    """The settings of `series`.

    priors
        The weights of the scores and of the architectures.
    gene_prior
        For `pip`: the prior probability that a gene has any effect on a trait.

    The architectures' chances, priors and shares of the P value are in ``series.architectures.ARCHITECTURES``. A
    missense variant's rank is within its gene, by a mean of its phred-scaled scores with the weights of `priors`. A
    variant without a consequence counts as missense, and a dosage counts from 0.5. A person with several variants
    counts once, for the one that is likeliest to act.

    `log10_bf` is over 14 effects: either sign of 3 SD or 6 log odds, halved six times. `architecture` has each one's
    posterior probability, given that the gene acts. A variant's `pip` is the probability that it acts, and variants in
    LD share it, by belief propagation.

    The draws for the P value depend only on `seed` and the gene, so a run repeats exactly. For a time to an event it is
    doubled, since an event ends its own follow-up, which makes a mid-P up to half too small.
    """

    name = "series"
    weight = 20.0
    variant_fields = ("pip",)

    priors: SeriesPriors = field(default_factory=SeriesPriors)
    gene_prior: float = 0.002

    def __post_init__(self) -> None:
        require(0 < self.gene_prior <= 1, f"gene_prior: {self.gene_prior} is not above 0 and at most 1.")

    def schema(self, score_names: tuple[str, ...]) -> dict[str, pa.DataType | Keyed]:
        self.priors.check(score_names)
        return {"log10_bf": pa.float64(), "architecture": Keyed(tuple(ARCHITECTURES))}

    def fit(self, data: CarrierData, seed: int) -> Fit:
        sets = self._sets(data)
        return Fit(self._log_p(data, sets, seed), {}, lambda own, *_: self.details(own, sets if own is data else None))

    def without_each(self, data: CarrierData, seed: int) -> Array:
        posterior = self._posterior(data)
        log_p = self.log_p(data, seed).item()
        # In the tail P is nearly proportional to 1 / BF.
        return log_p + (posterior.log_bf - posterior.log_bf_without()) * -np.expm1(log_p)

    def _log_p(self, data: CarrierData, sets: _Sets, seed: int) -> Array:
        log_p = detection_log_p(data, *sets, self.priors.shares, seed)
        if data.null.poisson:
            # An event ends its own follow-up, so ties must count in full. That at most doubles a mid-P.
            log_p += np.log(2 - np.exp(log_p))
        for trait in np.flatnonzero((log_p < _DRAWN).any(axis=0)).tolist():
            genes = np.flatnonzero(log_p[:, trait] < _DRAWN)
            own, drawn = data.of_genes(genes).of_traits([trait]), log_p[genes, trait]
            bound = np.minimum(-self._posterior(own).log_bf, _DRAWN)
            log_p[genes, trait] += (bound - drawn) * np.minimum((drawn - _DRAWN) / (_BOUNDED - _DRAWN), 1)
        return log_p

    def details(self, data: CarrierData, sets: _Sets | None = None) -> Details:
        """`data` has one trait."""
        posterior = self._posterior(data, sets)
        fields = {"log10_bf": posterior.log_bf / np.log(10), "architecture": posterior.weight.sum(axis=1).T}
        return Details(fields, {"pip": posterior.pips(data, self.gene_prior)})

    def _posterior(self, data: CarrierData, sets: _Sets | None = None) -> Posterior:
        carriers, level = sets or self._sets(data)
        return Posterior(data.genes.variants, log_ratios(data, carriers), level, self.priors.probabilities)

    def _sets(self, data: CarrierData) -> _Sets:
        genes = data.genes
        unscored, varies = unscored_levels(genes), ~np.isnan(genes.score_medians)
        if self.priors.scores is None:
            weights = agreement(genes.variants, genes.scores, is_missense(unscored), varies)
        else:
            weights = self.priors.score_weights(genes.score_names) * varies
        level = ranked_levels(genes.variants, unscored, harm_of(genes.scores, weights))
        return genes.ld.sets_by(priority(level)), level
