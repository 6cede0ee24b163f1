"""Relatives, found from the very rare alleles that they share.

The variants are those with at most 20 carriers, and each 250 kb counts once. Two people who have m and n such alleles
and share s have the relationship (s - expected) / sqrt(m n). A pair needs s >= 3, a relationship of 0.06, and a Poisson
P under 0.01 / people.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import gammainc

from .gene import hash_codes
from .ld import MIN_CARRIER_DOSAGE
from .segments import Segments
from .types import Array

# The least relationship of each degree, which is twice the kinship coefficient: halfway to the next, on a log scale.
DEGREES = {"identical": 2**-0.5, "first degree": 2**-1.5, "second degree": 2**-2.5, "more distant": 0.0}
MAX_CARRIERS = 20
# With fewer regions than this for a typical person, many siblings would share too few to be found.
ENOUGH_ALLELES = 12
_MIN_ALLELES, _MIN_SHARED, _MIN_RELATIONSHIP = 3, 3, 0.06
_FALSE_PAIRS = 0.01  # for each person
# Siblings can share most of a few alleles by chance, and must not be taken for twins.
_TWINS_SHARE, _TWINS_ALLELES, _CLOSEST_OTHERS = 0.9, 12, 0.65
_MAX_PAIRS = 40  # a person's closest. It bounds those of a small ancestry group, whose own alleles look rare.
_PRODUCTS_AT_ONCE = 1 << 23


@dataclass(frozen=True)
class RareAlleles:
    """The carriers of variants that have few."""

    sizes: Array  # (variants,)
    sample: Array  # variant by variant
    region: Array  # (variants,) alleles in one region may lie on one haplotype, and count once

    @classmethod
    def of(cls, starts: Array, sample: Array, dosage: Array, region: Array) -> Self:
        carried = dosage >= MIN_CARRIER_DOSAGE
        entries = Segments(starts).where(carried)
        rare = (entries.sizes > 0) & (entries.sizes <= MAX_CARRIERS)
        return cls(
            entries.sizes[rare].astype(np.uint8), sample[carried][entries.spread(rare)].astype(np.int32), region[rare]
        )

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in ("sizes", "sample", "region")))


@dataclass(frozen=True)
class Kinship:
    matrix: sparse.csr_array  # (samples, samples) relationships, symmetric, with none on the diagonal
    alleles: float  # the median person's regions with a very rare allele

    @classmethod
    def infer(cls, alleles: RareAlleles, n_samples: int) -> Self:
        """A pair's relationship is the share of their very rare alleles that they have in common, beyond chance."""
        variants, region = _distinct(alleles, n_samples)
        people = variants.T.tocsr()
        regions = _by_region(people, region)
        own, none = np.diff(regions.indptr) * 1.0, sparse.csr_array((n_samples, n_samples))
        if (typical := float(np.median(own))) < _MIN_ALLELES:
            return cls(none, typical)
        # A person's alleles have this many other carriers, who are spread over everyone in proportion to the same.
        others = people @ (np.diff(variants.indptr) - 1.0)

        def relationship(first: Array, second: Array, shared: Array) -> Array:
            expected = others[first] * others[second] / others.sum()
            value = (shared - expected) / np.sqrt(own[first] * own[second])
            likely = np.flatnonzero((shared >= _MIN_SHARED) & (value >= _MIN_RELATIONSHIP))
            kept = np.zeros(len(value), bool)
            kept[likely] = gammainc(shared[likely], expected[likely]) * n_samples < _FALSE_PAIRS
            return value * kept

        found = []
        for start, stop in pairwise(Segments.of_runs((others + own).cumsum() // _PRODUCTS_AT_ONCE).bounds.tolist()):
            product = people[start:stop] @ variants
            cell = np.flatnonzero(product.data >= _MIN_SHARED)
            first, second = start + np.searchsorted(product.indptr, cell, side="right") - 1, product.indices[cell]
            value = relationship(first, second, product.data[cell]) * (first != second)
            order = np.flatnonzero(value)[np.lexsort((-value[value > 0], first[value > 0]))]
            order = order[Segments.of_runs(first[order]).index < _MAX_PAIRS]
            found.append(np.minimum(first, second)[order] * n_samples + np.maximum(first, second)[order])
        pairs = np.unique(np.concatenate(found))
        if not len(pairs):
            return cls(none, typical)
        first, second = np.divmod(pairs, n_samples)
        parts = np.array_split(np.arange(len(pairs)), 1 + int(own[first].sum()) // _PRODUCTS_AT_ONCE)
        shared = np.concatenate(
            [np.diff(_by_region(people[first[part]] * people[second[part]], region).indptr) for part in parts]
        )
        value = relationship(first, second, shared * 1.0)
        twins = (shared >= _TWINS_ALLELES) & (shared >= _TWINS_SHARE * np.sqrt(own[first] * own[second]))
        matrix = sparse.csr_array((np.where(twins, 1, np.minimum(value, _CLOSEST_OTHERS)), (first, second)), none.shape)
        return cls(matrix + matrix.T, typical)


def pairs_by_degree(matrix: sparse.csr_array) -> dict[str, int]:
    values = sparse.triu(matrix, 1).data
    closer = [int((values > least).sum()) for least in DEGREES.values()]
    return dict(zip(DEGREES, np.diff(closer, prepend=0).tolist(), strict=True))


def _distinct(alleles: RareAlleles, n_samples: int) -> tuple[sparse.csr_array, Array]:
    """(variants, samples), and each one's region from 0. Of a region's variants with the same carriers, one is kept."""
    entries, region = Segments.of_sizes(alleles.sizes.astype(int)), np.unique(alleles.region, return_inverse=True)[1]
    matrix = sparse.csr_array(
        (np.ones(len(alleles.sample), np.int32), alleles.sample, entries.bounds), (len(entries), n_samples)
    )
    if not len(entries):
        return matrix, region
    hashed = np.add.reduceat(hash_codes(alleles.sample), entries.first) + region.astype(np.uint64)
    kept = np.sort(np.unique(hashed, return_index=True)[1])
    return matrix[kept], region[kept]


def _by_region(rows: sparse.csr_array, region: Array) -> sparse.csr_array:
    shape = (rows.shape[0], region.max(initial=0) + 1)
    merged = sparse.csr_array((rows.data, region[rows.indices], rows.indptr), shape, copy=True)
    merged.sum_duplicates()
    return merged
