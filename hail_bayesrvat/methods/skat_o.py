"""SKAT-O: the best mix of SKAT and a burden test, with a P value that allows for the choice (Lee et al. 2012)."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import log_ndtr, logsumexp

from ..data.types import Array
from ..null.carriers import CarrierData
from ..pvalues.quadratic_form import quadratic_form_tail
from .base import Fit, Keyed, Method
from .burden import Burden, variant_weights
from .regression import MIN_FREE_SHARE
from .skat import Skat

# The burden's share. At 1 itself the other part would vanish from the integral.
_RHO = np.array([0, 0.01, 0.04, 0.09, 0.25, 0.5, 0.999])
_MAX_VARIANTS = 1000  # beyond this the rarest are merged, as the cost is cubic
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(40)


@dataclass(frozen=True)
class SkatO(Method):
    """The smallest P of (1 - rho) Q_SKAT + rho Q_burden, over the values of rho that R's method "SKATO" tries.

    R matches moments for each mix. With few cases, SKAT and the burden get their exact P here, and the mixes' are
    raised as much.
    """

    name = "skat_o"
    inputs = ("weights",)

    def schema(self, score_names: tuple[str, ...]) -> dict[str, pa.DataType | Keyed]:
        return {"rho": pa.float64()}

    def fit(self, data: CarrierData, seed: int) -> Fit:
        log_p, rho, ends = np.zeros(data.shape), np.zeros(data.shape), None
        if data.null.step:
            ends = np.nan_to_num([Skat().log_p(data, seed), Burden().log_p(data, seed)])
        for gene in range(len(data.genes)):
            own = data.of_genes([gene])
            genotypes = _weighted(own)
            for trait, scores in enumerate((genotypes @ own.residual).T):
                coordinates = own.of_traits([trait]).project(genotypes)[0]
                gram = ((genotypes * own.variance[:, trait]) @ genotypes.T).toarray()
                covariance = gram - coordinates @ coordinates.T
                if covariance.trace() > MIN_FREE_SHARE * gram.trace():
                    exact = None if ends is None else ends[:, gene, trait]
                    log_p[gene, trait], rho[gene, trait] = _best_mix(scores, covariance, exact)
        return Fit(log_p, {"rho": rho.round(2)})


def _weighted(data: CarrierData) -> sparse.csr_array:
    genes = data.genes
    n_alone = min(genes.n_variants, _MAX_VARIANTS) // 2
    rank = np.argsort(np.argsort(-genes.af, kind="stable"))
    row = np.minimum(rank, n_alone + (rank - n_alone) % (_MAX_VARIANTS - n_alone))
    return sparse.csr_array((variant_weights(genes), (row, np.arange(len(row))))) @ genes.genotypes


def _best_mix(scores: Array, covariance: Array, exact: Array | None) -> tuple[float, float]:
    """Log P and rho. `exact` are the log P of SKAT and of the burden, where normal theory would be too small."""
    values, vectors = np.linalg.eigh(covariance)
    values = np.maximum(values, 0)
    along = np.sqrt(values) * vectors.sum(axis=0)  # the burden, in independent standard coordinates
    spectra = np.array([np.linalg.eigvalsh(np.diag((1 - rho) * values) + rho * np.outer(along, along)) for rho in _RHO])
    log_p = quadratic_form_tail((1 - _RHO) * (scores @ scores) + _RHO * scores.sum() ** 2, spectra)
    if exact is not None:
        log_p[1:-1] += np.maximum(exact - log_p[[0, -1]], 0).max()
        log_p[[0, -1]] = exact
    smallest, rho = min(log_p.min(), 0), _RHO[log_p.argmin()]
    direction = along / max(np.linalg.norm(along), 1e-300)
    cross = values * direction - (values @ direction**2) * direction
    rest = np.linalg.eigvalsh(np.diag(values) - np.outer(values * direction, direction) - np.outer(direction, cross))
    if smallest > -1e-3 or rest[-1] < 1e-6 * values[-1] or not along.any():
        return smallest, rho

    # Each mix is (1 - rho) kappa + tau z^2, where z is the burden's score and kappa is nearly independent of it.
    quantile, tau = _quantiles(smallest, spectra), _RHO * (along @ along) + (1 - _RHO) * (values @ direction**2)
    reach = np.sqrt((quantile / tau).min())
    z = (_NODES + 1) / 2 * reach
    kappa = ((quantile - tau * z[:, None] ** 2) / (1 - _RHO)).min(axis=1)
    kappa = rest.sum() + (kappa - rest.sum()) / np.sqrt(1 + 2 * (cross @ cross) / (rest @ rest))
    tail = quadratic_form_tail(np.maximum(kappa, 0), np.tile(rest, (len(z), 1)))
    within = logsumexp(tail - z * z / 2, b=_WEIGHTS * reach / np.sqrt(2 * np.pi))
    found = np.logaddexp(within, np.log(2) + log_ndtr(-reach))
    return np.clip(found, smallest, min(smallest + np.log(len(_RHO)), 0)), rho


def _quantiles(log_p: float, spectra: Array) -> Array:
    """Each row's, by the secant method: the root of -log P is nearly linear in the statistic's root."""
    mean, wanted = spectra.sum(axis=1), np.sqrt(-log_p)
    before, at = np.sqrt(mean), np.sqrt(mean + spectra[:, -1] * (1 - 2 * log_p))
    found = np.sqrt(-quadratic_form_tail(mean, spectra))
    for _ in range(6):
        earlier, found = found, np.sqrt(-quadratic_form_tail(at**2, spectra))
        step = np.divide((wanted - found) * (at - before), found - earlier, np.zeros(len(at)), where=found != earlier)
        before, at = at, np.clip(at + step, at / 4, at * 4)
    return at**2
