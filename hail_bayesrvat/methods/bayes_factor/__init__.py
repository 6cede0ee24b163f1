"""BF-SBDMCMC: Bayesian selection of the variants that act, with a calibrated P value for the gene."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from ...data.ld import MAX_ENUMERATED, CarrierSets
from ...data.types import Array
from ...failures import require
from ...null.carriers import CarrierData
from ...null.set_sums import set_sum_tail
from ..base import Details, Fit, Keyed, Method
from .blocks import Blocks
from .evidence import conjugate_evidence
from .sampler import ModelSpace

__all__ = ["BayesFactor"]

_DAMAGE_LEVELS = 16


@dataclass(frozen=True)
class BayesFactor(Method):
    """BF-SBDMCMC's settings.

    a0
        The prior's strength, as a share of the data's.
    alpha
        The prior odds that a variant of average annotation acts.
    w
        The size of the effect that the prior expects: log odds for a binary trait (default 1), and standard
        deviations for a quantitative one (default 0.5). Both signs are tried.
    prior_variance
        The least variance that an effect's prior may have, in the same units (defaults 0.5 and 0.125).
    use_annotations
        Whether consequences and scores raise and lower a variant's prior odds.
    pip_threshold
        Variants with at least this `bf_pip` make up the selected model.
    sampler
        ``"auto"`` samples only linked blocks of more than 10 variants; ``"birth_death"`` samples the whole gene.
    jumps_per_variant
        The length of the sampler's run.

    Carriers are coded 0 or 1, and a dosage counts from 0.5. An included variant's carriers get an effect of their own,
    under a conjugate prior centred on `w`: a beta prior for a binary or tied trait, a gamma prior for a time to an
    event, and else a normal g-prior. `prior_variance` keeps a commoner variant's prior from collapsing onto `w`. At the
    default `alpha`, the prior probability is 0.6 for pLoF, and 0.05 to 0.46 by the scores' mean percentile for the
    rest. So a null gene of 100 variants has about ten whose `bf_pip` is above 0.5, which `n_selected` counts.

    Variants with an r squared of 0.02 or more form a block. A block of up to 10 is enumerated. A larger one gets the
    birth-death sampler for its PIPs, and sequential Monte Carlo for its Bayes factor.

    The P value is the null tail of the Bayes factor under the sign that the data favour, with Sidak's correction for
    that choice. Its logarithm is a sum over disjoint sets of carriers, whose distributions are convolved by FFT, with
    exponential tilting below 0.001. For a binary or tied trait, outcomes within a few percent of the observed Bayes
    factor count as ties, which errs on the safe side.
    """

    name = "bf"
    inputs = ("prior_effect",)
    variant_fields = ("pip", "bf_pip")  # `pip` is that of `series`

    a0: float = 1.0
    alpha: float = 1 / 3
    w: float | None = None
    prior_variance: float | None = None
    use_annotations: bool = True
    pip_threshold: float = 0.5
    sampler: Literal["auto", "birth_death"] = "auto"
    jumps_per_variant: int = 100

    def __post_init__(self) -> None:
        require(0 < self.a0 < np.inf, f"a0: {self.a0} is not a positive number.")
        require(0 < self.alpha <= 1, f"alpha: {self.alpha} is not above 0 and at most 1.")
        require(self.w is None or 0 <= self.w <= 20, f"w: {self.w} is not from 0 to 20.")
        variance = self.prior_variance
        require(variance is None or 0 < variance < np.inf, f"prior_variance: {variance} is not a positive number.")
        require(0 < self.pip_threshold <= 1, f"pip_threshold: {self.pip_threshold} is not above 0 and at most 1.")
        require(self.sampler in ("auto", "birth_death"), f"sampler: {self.sampler!r} is not 'auto' or 'birth_death'.")
        require(self.jumps_per_variant >= 1, f"jumps_per_variant: {self.jumps_per_variant} is less than 1.")

    def schema(self, score_names: tuple[str, ...]) -> dict[str, pa.DataType | Keyed]:
        return {"log10_bf": pa.float64(), "log10_bf_selected": pa.float64(), "n_selected": pa.int32()}

    def fit(self, data: CarrierData, seed: int) -> Fit:
        selection = Selection(self, data)
        log_bf, pip = selection.posterior(seed)
        selected = (pip >= self.pip_threshold) & (data.genes.genotypes @ data.observed > 0)

        def details(own: CarrierData, genes: Array, trait: int) -> Details:
            return Details({}, {"bf_pip": pip[data.genes.variants.take(genes)[1], trait]})

        fields = {
            "log10_bf": log_bf / np.log(10),
            "log10_bf_selected": selection.model_log_bf(selected) / np.log(10),
            "n_selected": data.genes.variants.sum(selected * 1.0),
        }
        return Fit(selection.log_p(), fields, details)

    def log_p(self, data: CarrierData, seed: int) -> Array:
        return Selection(self, data).log_p()

    def without_each(self, data: CarrierData, seed: int) -> Array:
        return Selection(self, data).without_each()


class Selection:
    """Variable selection for each gene and trait, under each sign of the prior effect."""

    def __init__(self, settings: BayesFactor, data: CarrierData) -> None:
        self.settings, self.data, self.blocks = settings, data, Blocks(data.genes.ld)
        self.evidence, genes, null = conjugate_evidence(data, settings.a0), data.genes, data.null

        # From the units of the settings, and from those of reported effects, to those of the evidence.
        conjugate = null.conjugate_scale(data.traits)
        unit, per_reported_unit = null.standard_tilt(data.traits) * conjugate, conjugate / null.scale[data.traits]
        self.prior_variance = (settings.prior_variance or null.typical_effect**2 / 2) * unit**2
        w = (null.typical_effect if settings.w is None else settings.w) * unit
        given = np.full((1, 1), np.nan)
        if genes.prior_effect is not None:
            given = self.blocks.entries.spread(genes.prior_effect)[:, None]
        # An effect that was given keeps its sign, under either sign of the rest.
        effects = [np.clip(np.where(np.isnan(given), sign * w, given * per_reported_unit), -30, 30) for sign in (1, -1)]
        side = np.sign(np.nan_to_num(given))
        self.summands = [self.evidence.summands(data, self.blocks.carrier, effect, side) for effect in effects]
        self.log_bf = partial(self.evidence.log_bf, prior_variance=self.prior_variance)

        # Damage is rounded, so that the variants of a batch have few distinct terms.
        self.kind = np.rint(genes.damage * _DAMAGE_LEVELS).astype(int) * settings.use_annotations
        shift = logit(0.05 + 0.55 * self.kind / _DAMAGE_LEVELS) - logit(0.05 + 0.55 * 0.375)
        self.log_odds = np.log(settings.alpha) + shift * settings.use_annotations  # (variants,) of acting

    def posterior(self, seed: int) -> tuple[Array, Array]:
        """The model-averaged log Bayes factor (genes, traits), and the PIPs (variants, traits)."""
        by_gene = self.data.genes.variants
        exact = [self.blocks.enumerate(summands, self.log_odds, self.log_bf) for summands in self.summands]
        log_bf, pip = (np.array(part) for part in zip(*exact, strict=True))
        large = [members for size, rows in self.blocks.by_size.items() if size > MAX_ENUMERATED for members in rows]
        for members in large:
            for sign, trait in np.ndindex(2, self.data.n_traits):
                log_bf[sign, by_gene.owner[members[0]], trait] += self._space(members, sign, trait).averaged_log_bf(
                    seed
                )
        total = np.logaddexp(*log_bf)
        sign_weight = np.exp(log_bf - total)
        for members in self.blocks.in_runs() if self.settings.sampler == "birth_death" else large:
            for sign, trait in np.argwhere(sign_weight[:, by_gene.owner[members[0]]] > 1e-6).tolist():
                space = self._space(members, sign, trait)
                pip[sign, members, trait] = space.sample_pips(self.settings.jumps_per_variant, seed)
        return total - np.log(2), np.minimum((pip * sign_weight[:, by_gene.owner]).sum(axis=0), 1)

    def _space(self, members: Array, sign: int, trait: int) -> ModelSpace:
        log_bf = partial(self.evidence.log_bf, prior_variance=self.prior_variance[trait])
        summands = [values[:, trait] for values in self.summands[sign]]
        return ModelSpace.of(self.blocks, members, summands, self.log_odds, log_bf)

    def model_log_bf(self, included: Array) -> Array:
        by_sign = [self.blocks.model_log_bf(included, summands, self.log_bf) for summands in self.summands]
        return np.logaddexp(*by_sign) - np.log(2)

    @cached_property
    def _sets(self) -> CarrierSets:
        sets = self.data.genes.ld.sets
        return replace(sets, copies=np.ones_like(sets.copies))

    @cached_property
    def _probability(self) -> Array:
        return expit(self.log_odds[self._sets.variant])

    def _terms(self, sums: Array, which: Array, trait: Array) -> Array:
        """These sets' parts of their genes' log Bayes factors."""
        log_bf = self.evidence.log_bf(sums, self.prior_variance[trait])
        # log(1 - p + p BF), without overflow, and faster than logaddexp.
        above = np.maximum(log_bf - 30, 0)
        return np.log1p(self._probability[which] * np.expm1(log_bf - above)) + above

    @cached_property
    def _set_sums(self) -> Array:
        """(statistics, traits x sets) under the sign that each test's data favour."""
        sets, of_entries = self._sets, replace(self._sets, carrier=np.flatnonzero(self.blocks.in_a_set))
        sums = np.array([[of_entries.total(values) for values in summands] for summands in self.summands])
        cells = np.arange(len(sets.variant))[:, None], np.arange(self.data.n_traits)
        up, down = (sets.by_gene.sum(self._terms(each, *cells)) for each in sums)
        return np.where(sets.by_gene.spread(up >= down), sums[0], sums[1]).mT.reshape(sums.shape[1], -1)

    def log_p(self, less: float = 0.0) -> Array:
        """The null tail of each Bayes factor (less this much of its log), corrected for choosing the sign."""
        genes, sets = self.data.genes, self._sets

        def terms(term: Array, total: Array) -> Array:
            sums = self._set_sums.take(term, axis=1)
            sums[1] = total
            return self._terms(sums, *np.divmod(term, len(sets.variant))[::-1])

        # Effects that were given are each variant's own. The default ones differ only in sign, and a normal sum is
        # symmetric.
        kinds = self.kind[sets.variant] if genes.prior_effect is None else None
        log_p = set_sum_tail(self.data, sets, terms, less, kinds)
        both = log_p + np.log(2 - np.exp(log_p))
        if genes.prior_effect is None:
            return both
        return np.where(genes.variants.sum(np.isnan(genes.prior_effect) * 1.0)[:, None] > 0, both, log_p)

    def without_each(self) -> Array:
        """(variants,) roughly, log P without each variant: the statistic less its part. One gene and trait."""
        part, variant = np.zeros(self.data.genes.n_variants), self._sets.variant
        terms = self._terms(self._set_sums, np.arange(len(variant)), np.zeros(1, int))
        # Under the null a small term's mean is minus half its square, and that leaves with it.
        part[variant] = terms + np.minimum(terms**2, 1) / 2
        knots = np.unique(np.clip([part.min(), 0, part.max() / 4, part.max()], -5, 20))
        return np.interp(part, knots, [self.log_p(knot).item() for knot in knots])
