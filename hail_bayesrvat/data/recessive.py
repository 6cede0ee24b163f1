"""People with both copies of a gene hit."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..failures import require
from .ld import MIN_CARRIER_DOSAGE
from .segments import Segments
from .types import Array
from .variants import Variants

INHERITANCES = ("additive", "recessive")
# Phase travels in the last bit of a heterozygote's dosage: the ALT allele is on the first haplotype, or the second.
ON_FIRST, ON_SECOND = 1 - 2.0**-23, 1 + 2.0**-23
_MOST_VARIANTS = 16  # of one person in one gene. Beyond that, only their most damaging are paired.


def is_recessive(inheritance: str) -> bool:
    require(inheritance in INHERITANCES, f"inheritance: {inheritance!r} is not {' or '.join(map(repr, INHERITANCES))}.")
    return inheritance == "recessive"


def with_phase(copies: Array, phased: Array | bool, on_first: Array) -> Array:
    """Single precision dosages, which carry the phase of the heterozygotes that have one."""
    return np.where((copies == 1) & phased, np.where(on_first, ON_FIRST, ON_SECOND), copies).astype(np.float32)


def both_copies(variants: Variants, gene: Array, chosen: Array | None, damage: Array) -> Variants:
    """The same variants, whose carriers are now those people, with a dosage of 1. Arrays are (variants,).

    A gene is no more broken than its better copy, so a person counts for the milder of their two variants.

    Without phase, two variants are on different haplotypes unless at least two people, and half of the rarer one's
    carriers, have both. A compound heterozygote needs both calls, so a variant's missing calls are joined by those of
    its usual partner.
    """
    entries, n_variants = Segments(variants.starts), len(gene)
    rank = np.argsort(np.lexsort((-variants.af, -damage)))  # of equals, the rarer counts as the milder
    taken = np.flatnonzero(
        (variants.dosage >= MIN_CARRIER_DOSAGE) & (True if chosen is None else entries.spread(chosen))
    )
    variant, person = entries.owner[taken], gene[entries.owner[taken]] << 32 | variants.sample[taken]
    n_carriers, order = np.bincount(variant, minlength=n_variants), np.lexsort((rank[variant], person))
    variant, dosage, people = variant[order], variants.dosage[taken[order]], Segments.of_runs(person[order])

    # Each of a person's variants is paired with those of theirs that are more damaging.
    pairs = Segments.of_sizes(np.where(people.index < _MOST_VARIANTS, people.index, 0))
    milder, worse = pairs.owner, pairs.owner - 1 - pairs.index
    _, pair, together = np.unique(
        variant[milder] * n_variants + variant[worse], return_inverse=True, return_counts=True
    )
    # Two rare variants that mostly travel together lie on one haplotype.
    linked = (together[pair] >= 2) & (2 * together[pair] >= np.minimum(*n_carriers[variant[[milder, worse]]]))
    side = (dosage == ON_FIRST) * 1 - (dosage == ON_SECOND)
    phase = side[milder] * side[worse]
    partner = np.full(len(variant), -1)
    in_trans = np.where(phase, phase < 0, ~linked)
    partner[milder[in_trans]] = variant[worse[in_trans]]
    partner[dosage >= 1.5] = variant[dosage >= 1.5]

    hits = np.flatnonzero(partner >= 0)
    hits = hits[Segments.of_runs(people.owner[hits]).first]
    credited = np.sort(taken[order[hits]])
    starts = np.searchsorted(credited, variants.starts)
    found = replace(variants, starts=starts, sample=variants.sample[credited], dosage=np.ones(len(credited)))
    return _with_partners_calls(found, variant[hits], partner[hits])


def _with_partners_calls(variants: Variants, variant: Array, partner: Array) -> Variants:
    """A compound heterozygote is seen only with both calls. So a variant also lacks those of its usual partner.

    `variant` and `partner` are each person's two, and equal in a homozygote.
    """
    if variants.uncalled is None or variants.uncalled_starts is None or not len(variants.uncalled):
        return variants
    order, n_variants = np.lexsort((variant != partner, variant)), len(variants.af)
    runs = Segments.of_runs(variant[order])
    middle = order[runs.first + runs.sizes // 2]
    cells = np.tile(variant[middle], 2), np.concatenate([variant[middle], partner[middle]])
    both = sparse.csr_array((np.ones(2 * len(middle), bool), cells), shape=(n_variants, n_variants))
    lists = np.ones(len(variants.uncalled), bool), variants.uncalled, variants.uncalled_starts
    either = both @ sparse.csr_array(lists)
    return replace(variants, uncalled=either.indices, uncalled_starts=either.indptr)
