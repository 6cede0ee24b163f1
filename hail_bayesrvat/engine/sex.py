"""A guard for genes on X, when a trait differs by sex and no covariate says so.

A male's one allele counts twice, so the sexes have the same mean dosage. But twice as many females are carriers, which
confounds every test that is not linear in the dosage. Sex itself may be unknown, but a rare allele's dosage gives it.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np
from scipy.special import ndtri

from ..data.ld import MIN_CARRIER_DOSAGE
from ..data.segments import Segments
from ..data.types import Array
from ..null.model import NullModel
from ..null.prepare import NullModels
from .index import GeneIndex
from .lists import unpack
from .parts import Part
from .scan import Scan
from .workers import Workers

# Between the pseudoautosomal regions of both builds.
_HAPLOID = (2_781_480, 154_931_043)
# Up to this frequency few females are homozygous, so a cohort of one sex has under this share of the other's dosage.
_RARE, _LEAST_SHARE = 0.01, 0.05
_FALSE_ALARMS = 1e-4  # in a run


def refuse_unadjusted_sex(
    index: GeneIndex, scan: Scan, models: NullModels, blocks: Iterable[NullModel], workers: Workers
) -> None:
    genome = index.layout.genome
    if not any((contig := genome.recoding.get("X", "X")) in own for own in index.contigs()):
        return
    span = genome.starts[genome.contigs.index(contig)] + np.array(_HAPLOID)
    copies = np.zeros(len(models.complete), np.int8)
    for people, doubled in workers.map(partial(_carriers, span), scan.parts):
        np.maximum.at(copies, people, 1 + doubled)
    rows = np.flatnonzero(copies := copies[models.complete])
    male, basis = (copies[rows] == 2) * 1.0, models.basis[rows]
    if not len(rows) or (male - basis @ np.linalg.lstsq(basis, male)[0]).var() <= male.var() / 2:
        return
    least_z = -ndtri(_FALSE_ALARMS / 2 / len(models.summaries))
    for null in blocks:
        residual, variance = null.residual[rows], null.variance[rows]
        total = np.maximum(variance.sum(axis=0, dtype=float), 1e-30)
        share = male @ variance / total
        score = male @ residual - share * residual.sum(axis=0, dtype=float)
        differs = (score**2 > least_z**2 * total * share * (1 - share)) & (np.minimum(share, 1 - share) >= _LEAST_SHARE)
        if differs.any():
            raise ValueError(
                f"covariates: {null.names[differs][0]} differs between the male and the female carriers of variants on "
                "X, and no covariate gives their sex, so P values there would be too small. Add sex as a covariate, or "
                "leave out the genes on X."
            )


def _carriers(span: Array, part: Part) -> tuple[Array, Array]:
    """Of rare variants within these global positions; and whether each has two copies."""
    rows = part.columns(["position", "samples", "dosages", "af"])
    position = rows["position"].to_numpy()
    chosen = (span[0] <= position) & (position < span[1]) & (rows["af"].to_numpy() <= _RARE)
    (starts, people), dosage = unpack(rows["samples"]), unpack(rows["dosages"])[1]
    kept = Segments(starts).spread(chosen) & (dosage >= MIN_CARRIER_DOSAGE)
    return people[kept], dosage[kept] >= 1.5
