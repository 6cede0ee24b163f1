"""The sequence kernel association test."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from ..data.types import Array
from ..null.carriers import CarrierData
from ..null.set_sums import set_sum_tail
from ..pvalues.quadratic_form import quadratic_form_tail
from .base import Fit, Keyed, Method
from .burden import variant_weights
from .regression import MIN_FREE_SHARE

_MAX_EXACT_VARIANTS = 1500
_LEADING_EIGENVALUES = 60
_MAX_DENSE_ENTRIES = 20_000
# A variant's score with less skew than this is normal to within a tenth at P = 1e-5.
_NEGLIGIBLE_SKEW = 0.03
_NEGLIGIBLE_KURTOSIS = 0.01
_TAIL = np.log(0.02)


@dataclass(frozen=True)
class Skat(Method):
    """Q, half the weighted sum of the variants' squared scores, as in R's SKAT.

    Beyond 1,500 variants the 60 leading eigenvalues are exact, and the rest have the right sum and sum of squares, so
    the cost is linear. With few cases among the carriers, the exact distribution of each variant's cases is convolved,
    and the larger P is taken where normal theory applies too. On Hail's SKAT test data, R's moment matching prints
    4.07e-57 where the true P is 1.574e-54.
    """

    name = "skat"
    inputs = ("weights",)

    def schema(self, score_names: tuple[str, ...]) -> dict[str, pa.DataType | Keyed]:
        return {"q": pa.float64()}

    def fit(self, data: CarrierData, seed: int) -> Fit:
        genes, weights = data.genes, variant_weights(data.genes)
        genotypes = sparse.csr_array(genes.genotypes * weights[:, None])
        statistic = genes.variants.sum(np.square(genotypes @ data.residual))
        few_cases, skewed = _departures_from_normal(data, genotypes)

        log_p = np.full(data.shape, -np.inf)
        for gene in np.flatnonzero(~few_cases.all(axis=1)).tolist():
            normal, own = np.flatnonzero(~few_cases[gene]), data.of_genes([gene])
            # Groups of traits bound the memory that their covariate projections take.
            for part in np.array_split(normal, min(1 + len(normal) * own.genes.n_variants // 20_000, len(normal))):
                log_p[gene, part] = quadratic_form_tail(statistic[gene, part], _spectra(own.of_traits(part)))
        exact = few_cases | (skewed & (log_p < _TAIL))
        for gene in np.flatnonzero(exact.any(axis=1)).tolist():
            traits = np.flatnonzero(exact[gene])
            log_p[gene, traits] = _exact_tail(data.of_genes([gene]).of_traits(traits)).clip(min=log_p[gene, traits])
        return Fit(log_p, {"q": statistic / 2})


def _departures_from_normal(data: CarrierData, genotypes: sparse.csr_array) -> tuple[Array, Array]:
    """For each test: whether the scores are so heavy-tailed that normal theory fails everywhere, or in the tail."""
    if not data.null.step:
        return np.zeros(data.shape, bool), np.zeros(data.shape, bool)
    cumulants = data.null.cumulants(data.eta, data.stratum, 4)
    spread, third, fourth = (genotypes.power(power) @ (cumulants[power] * data.observed) for power in (2, 3, 4))
    # The intercept holds the total number of cases fixed, which takes skew from a common variant.
    share = np.diff(genotypes.indptr)[:, None] / data.genes.n_samples
    centring = np.abs(1 - 2 * share) / np.sqrt(np.maximum(1 - share, 1e-9))
    skewed = np.abs(third) * centring > _NEGLIGIBLE_SKEW * spread**1.5
    skewed |= fourth * centring**2 > _NEGLIGIBLE_KURTOSIS * spread**2
    by_gene = data.genes.variants
    return by_gene.sum(fourth) > 0.02 * by_gene.sum(spread**2), by_gene.sum(skewed * 1.0) > 0


def _exact_tail(data: CarrierData) -> Array:
    """(traits,) one gene's tail of Q over sets of carriers, from the exact distribution of each one's sum."""
    sets, weights = data.genes.ld.unlinked_sets, variant_weights(data.genes)
    weight = np.tile(weights[sets.variant] / max(weights.max(), 1e-300) / data.null.step, data.n_traits)
    return set_sum_tail(data, sets, lambda term, total: (weight[term] * total) ** 2)[0]


def _spectra(data: CarrierData) -> Array:
    """(traits, variants) eigenvalues of the covariance of one gene's scores under the null."""
    genotypes = sparse.csr_array(data.genes.genotypes * variant_weights(data.genes)[:, None])
    small = genotypes.shape[0] * genotypes.shape[1] <= _MAX_DENSE_ENTRIES
    matrix = genotypes.toarray() if small else genotypes
    spectra = []
    for variance, coordinates in zip(data.variance.T, data.project(genotypes), strict=True):
        gram = (matrix * variance) @ matrix.T
        if len(coordinates) <= _MAX_EXACT_VARIANTS:
            values = np.linalg.eigvalsh(gram - coordinates @ coordinates.T)
        else:
            values = _large_spectrum(gram, coordinates)
        spectra.append(values * (values.sum() > MIN_FREE_SHARE * gram.trace()))
    return np.array(spectra)


def _large_spectrum(gram: sparse.csr_array, coordinates: Array) -> Array:
    """The eigenvalues of gram - coordinates coordinates', at a cost linear in the carriers.

    The leading ones are exact. Rare variants share few carriers, so the rest are near the remaining diagonal
    entries, which are adjusted to have exactly the right sum and sum of squares.
    """
    operator = LinearOperator(gram.shape, lambda x: gram @ x - coordinates @ (x @ coordinates), dtype=float)
    start = np.random.default_rng(0).random(len(coordinates))
    leading = eigsh(operator, _LEADING_EIGENVALUES, which="LA", v0=start, tol=1e-6, return_eigenvectors=False)
    diagonal = gram.diagonal() - np.square(coordinates).sum(axis=1)
    squares = (
        np.square(gram.data).sum()
        - 2 * (coordinates * (gram @ coordinates)).sum()
        + np.square(coordinates.T @ coordinates).sum()
    )
    rest_sum, rest_squares = diagonal.sum() - leading.sum(), squares - leading @ leading
    if rest_sum <= 1e-9 * leading.sum() or rest_squares <= 0:
        return np.concatenate([leading, np.zeros(len(diagonal) - len(leading))])

    # Raising the entries to a power changes their spread and keeps them positive.
    rest = np.maximum(np.sort(diagonal)[: -len(leading)], 0)
    rest = rest / max(rest[-1], 1e-300) * np.linspace(0.999, 1, len(rest))
    log_power = 0.0
    for half_width in 8 / 2 ** np.arange(30):
        shaped = rest ** np.exp(log_power)
        shaped *= rest_sum / max(shaped.sum(), 1e-300)
        log_power -= half_width * np.sign(shaped @ shaped - rest_squares)
    return np.concatenate([leading, shaped])
