"""BayesRVAT: a burden test that learns, for each gene and trait, how to weigh the annotations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import torch

from ...data.gene import annotation_names
from ...data.types import Array
from ...failures import require
from ...null.carriers import CarrierData
from ...pvalues.likelihood_ratio import chi_square_tail
from ..base import Details, Fit, Keyed, Method
from ..regression import INTERVAL_Z, regress
from .explain import Explanation
from .model import Aggregation, BurdenModel, Prior, Saturating
from .near_prior import fit_near_prior
from .refine import REFINED_DRAWS, refine
from .screen import MAX_ROUGH_SHARE, screen
from .variational import Posterior

__all__ = ["BayesRVAT", "Prior", "Saturating"]

_CONSEQUENCE_PRIORS = {"pLoF": Prior(8, 1), "missense": Prior(2, 2), "other": Prior(2, 2)}
_REFINE_ABOVE = 5.41  # the log likelihood ratio at P = 0.001
# Likewise at P = 0.05, for a discrete trait whose covariates take much of the burden: there the first pass is rough.
_REFINE_ROUGH_ABOVE = 1.92
_DRAWS = 32
_EFFECTS = ("beta", "standard_error", "beta_lower", "beta_upper")
_LOSS_OF_FUNCTION = ("lof_effect", "lof_effect_lower", "lof_effect_upper")


@dataclass(frozen=True)
class BayesRVAT(Method):
    """BayesRVAT's settings.

    Example: ``BayesRVAT(priors={"missense": Prior(4, 2)}, ais_groups={"splicing": ["spliceai", "absplice"]})``

    priors
        By annotation name: ``pLoF``, ``missense``, ``other``, ``rarity`` or a score's. A `Prior`, or
        (mean, sd), which keeps the default's sign constraint. The defaults are the authors'.
    score_prior
        For rarity and every score that `priors` does not name.
    aggregation
        An element-wise PyTorch function from a person's load, genotypes x annotations x weights, to their burden.
        On a cluster, define it in the script or notebook, or install its module on the executors.
    importance_samples
        Draws for the importance-weighted likelihood ratio. The first pass uses a quarter as many.
    ais_groups
        Named sets of annotations, each of which gets an importance score of its own.
    device
        Where PyTorch runs the variational fit.

    `rarity` is 1 / sqrt(2 p (1 - p)) at the frequency p, scaled to [0, 1] within the gene.

    A first pass integrates the weights over quasi-random prior draws, on a grid of beta. Where P < 0.001 (0.05 for a
    binary or tied trait whose covariates take over 30% of the burden's variance), a mean-field variational fit follows,
    and then the importance-weighted likelihood ratio. The authors' bound averages draws before it weights them, so ours
    is tested against a dense integral and not against their output.

    `beta` is the effect of a burden of 1. A Cauchy(0, 5) penalty keeps it finite under separation, and the P value is
    not penalised. `standard_error` is the width of its interval over 3.92.

    `ais` is the carriers' mean fall in posterior burden when an annotation is at its baseline: 0 for a consequence, and
    the median for a score.
    """

    name = "bayesrvat"
    inputs = ("consequence",)
    variant_fields = ("burden",)

    priors: Mapping[str, Prior | tuple[float, float]] = field(default_factory=dict)
    score_prior: Prior = Prior(0, 1, positive=True)
    aggregation: Aggregation = Saturating()
    importance_samples: int = 512
    ais_groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    device: str = "cpu"

    def __post_init__(self) -> None:
        count = self.importance_samples
        require(
            isinstance(count, int) and 8 <= count <= 65_536,
            f"importance_samples: {count!r} is not a whole number from 8 to 65,536.",
        )
        require(callable(self.aggregation), "aggregation: give a function from a tensor of loads to burdens.")
        require(self.device.split(":")[0] in ("cpu", "cuda"), f"device: {self.device!r} is not 'cpu' or 'cuda'.")

    def schema(self, score_names: tuple[str, ...]) -> dict[str, pa.DataType | Keyed]:
        names = annotation_names(score_names)
        grouped = [member for members in self.ais_groups.values() for member in members]
        for argument, used in (("priors", self.priors), ("ais_groups", grouped)):
            unknown = sorted(set(used) - set(names))
            require(not unknown, f"{argument}: {unknown} are not among the annotations, {list(names)}.")
        taken = sorted(set(self.ais_groups) & set(names))
        require(not taken, f"ais_groups: {taken} already name annotations.")
        self.priors_for(names)
        return {
            **dict.fromkeys(("log_likelihood_ratio", *_EFFECTS, *_LOSS_OF_FUNCTION), pa.float64()),
            "converged": pa.bool_(),
            "ais": Keyed((*names, *self.ais_groups)),
            "weights": Keyed(names, ("mean", "sd")),
        }

    def priors_for(self, names: Sequence[str]) -> list[Prior]:
        priors = []
        for name in names:
            default = _CONSEQUENCE_PRIORS.get(name, self.score_prior)
            given = self.priors.get(name, default)
            priors.append(given if isinstance(given, Prior) else Prior(*given, positive=default.positive))
        return priors

    def fit(self, data: CarrierData, seed: int) -> Fit:
        fits = GeneFits(self, data, seed)
        estimate = fits.estimate
        # Beta's likelihood is far from normal where the burden's size is uncertain, so its curvature would mislead.
        error = (estimate.upper - estimate.lower) / (2 * INTERVAL_Z)
        effects = np.stack([estimate.beta, error, estimate.lower, estimate.upper]) * data.null.scale[data.traits]
        # The model's own would be that of the pLoF weight's prior, whatever these carriers show.
        loss_of_function = regress(data, data.genes.classes.T[:1]).effect
        fields = {
            "log_likelihood_ratio": estimate.log_likelihood_ratio,
            **dict(zip(_EFFECTS + _LOSS_OF_FUNCTION, [*effects, *loss_of_function], strict=True)),
            "converged": estimate.converged,
        }
        return Fit(estimate.log_p, fields, fits.details)

    def log_p(self, data: CarrierData, seed: int) -> Array:
        return GeneFits(self, data, seed).estimate.log_p

    @torch.inference_mode()
    def without_each(self, data: CarrierData, seed: int) -> Array:
        fits = GeneFits(self, data, seed)
        ((_, explanation),) = fits.explain(data, np.zeros(1, int), 0)
        log_ratio = fits.estimate.log_likelihood_ratio.item()
        change = explanation.influence(data, explanation.posterior.effects[0, 0])
        return fits.estimate.log_p.item() + chi_square_tail(log_ratio + change) - chi_square_tail(log_ratio)


class GeneFits:
    """Some genes' fits to some traits. Small P values are refined at once, and the rest explained on request."""

    @torch.inference_mode()
    def __init__(self, settings: BayesRVAT, data: CarrierData, seed: int) -> None:
        self.settings, self.seed = settings, seed
        self.names = annotation_names(data.genes.score_names)
        self.groups = [np.isin(self.names, list(members)) for members in settings.ais_groups.values()]
        self.model = BurdenModel(data.genes, settings.priors_for(self.names), settings.aggregation, settings.device)
        self.screened = screen(self.model, data, settings.importance_samples // 4, seed)
        self.estimate = self.screened.estimate
        self.refined: dict[tuple[int, int], Posterior] = {}
        rough = (self.screened.covariate_share > MAX_ROUGH_SHARE) & (data.null.step > 0)
        strong = self.estimate.log_likelihood_ratio > np.where(rough, _REFINE_ROUGH_ABOVE, _REFINE_ABOVE)
        for gene, trait in np.argwhere(strong).tolist():
            own, beta = data.of_genes([gene]).of_traits([trait]), self.estimate.beta[gene, trait]
            estimate, self.refined[gene, trait] = refine(self._model(own), own, beta, settings.importance_samples, seed)
            for column, value in zip(self.estimate, estimate, strict=True):
                column[gene, trait] = value
            self.estimate.log_p[gene, trait] = min(estimate.log_p + self.screened.calibration[gene, trait], 0)

    def _model(self, data: CarrierData) -> BurdenModel:
        if data.genes is self.model.genes:
            return self.model
        settings = self.settings
        return BurdenModel(data.genes, settings.priors_for(self.names), settings.aggregation, settings.device)

    def explain(self, data: CarrierData, genes: Array, trait: int) -> Iterator[tuple[Array, Explanation]]:
        """Explanations, each with the positions of its genes in `data`. A later one replaces an earlier."""
        refined = np.array([(gene, trait) in self.refined for gene in genes.tolist()])
        if not refined.all():
            model, found = self._model(data), self.screened
            # The first pass has already found beta, and its weighted draws say roughly where the posterior lies.
            beta, share, start = (
                values[genes, trait] for values in (found.estimate.beta, found.covariate_share, found.mean_z)
            )
            noise = model.draws(_DRAWS, self.seed)
            posterior = fit_near_prior(model, data, beta * ~refined, 1 - share, start * ~refined[:, None], noise)
            yield np.arange(len(genes)), Explanation(model, posterior, noise)
        for index in np.flatnonzero(refined).tolist():
            model, one = self._model(data.of_genes([index])), self.refined[genes[index], trait]
            posterior = Posterior(one.mean[None], one.sd[None], one.effects[None], one.converged)
            yield np.array([index]), Explanation(model, posterior, model.draws(REFINED_DRAWS, self.seed))

    @torch.inference_mode()
    def details(self, data: CarrierData, genes: Array, trait: int) -> Details:
        carriers, n_genes = data.genes.carriers, len(genes)
        people, by_gene = carriers.by_genotype.sum(data.observed), carriers.genotypes_by_gene
        ais, weights = np.empty((n_genes, len(self.names) + len(self.groups))), np.empty((n_genes, len(self.names), 2))
        burden, converged = np.empty(data.genes.n_variants), np.empty(n_genes, bool)
        for own, explanation in self.explain(data, genes, trait):
            mean, rows = by_gene.take(own)
            ais[own] = mean.sum(explanation.importance(self.groups) * people[rows]) / mean.sum(people[rows])
            weights[own], converged[own] = explanation.weight_moments(), explanation.posterior.converged
            burden[data.genes.variants.take(own)[1]] = explanation.variant_burden
        converged &= self.estimate.converged[genes, trait]
        return Details({"ais": ais, "weights": weights, "converged": converged}, {"burden": burden})

    @torch.inference_mode()
    def genotype_scores(self, data: CarrierData, genes: Array, trait: int) -> tuple[Array, Array]:
        """Each multi-site genotype's posterior burden, and its importance scores (genotypes, annotations + groups)."""
        by_gene = data.genes.carriers.genotypes_by_gene
        burden, ais = np.empty(by_gene.bounds[-1]), np.empty((by_gene.bounds[-1], len(self.names) + len(self.groups)))
        for own, explanation in self.explain(data, genes, trait):
            rows = by_gene.take(own)[1]
            burden[rows], ais[rows] = explanation.genotype_burden, explanation.importance(self.groups)
        return burden, ais
