"""The one pass over the genotypes: which variants are tested, and what is learnt from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ..data.frequency import MAJOR, above, frequency, too_common
from ..data.genome import Variant
from ..data.scores import ScoreScale
from ..data.types import Array
from ..failures import require
from ..null.prepare import log
from .index import GeneIndex, variant_codes
from .lists import sizes_of
from .parts import Contents, Part
from .source import Chunk, Source
from .workers import Workers

# In one gene.
LIMITS = {"variants": 200_000, "carried genotypes": 5_000_000, "missing calls": 400_000_000}
_SCORES_AT_ONCE = 32_000_000  # values on their way to the driver
_FEW_VARIANTS = 10  # may mostly have a major ALT allele by chance
_PART_BYTES = 1 << 24
_SITE = ["position", "ref", "alt"]
_OF_THE_COMMON = [*_SITE, "allele_count", "n_called"]
_N_REASONS = 6
TESTED, _COMMON, _NOT_KEPT, NO_CARRIERS, _CONDITIONED, _MAJOR = range(_N_REASONS)
_REASONS = {
    _COMMON: "above max_af",
    _NOT_KEPT: "too common to keep",
    NO_CARRIERS: "no carriers",
    _CONDITIONED: "conditioned on",
}


def judge(rows: pa.Table, max_af: float) -> tuple[Array, Array]:
    """Each variant's ALT frequency, and TESTED or the reason why it is not."""
    allele_count, n_called = rows["allele_count"].to_numpy(), rows["n_called"].to_numpy()
    af = frequency(allele_count, n_called)
    common, major = too_common(allele_count, n_called, max_af), above(af, MAJOR)
    if "af" in rows.column_names:
        # An outside frequency of 0 or none says only that the variant was not seen there.
        outside = rows["af"].to_numpy()
        common = np.where(outside > 0, above(outside, max_af), common)
        af = np.where(outside > 0, outside, af)
    unlisted = rows["samples"].is_null().to_numpy()
    found = [np.isnan(allele_count), major, common | unlisted, sizes_of(rows["samples"]) == 0]
    return af, np.select(found, [_NOT_KEPT, _MAJOR, _COMMON, NO_CARRIERS], TESTED)


def check_major_alleles(n_major: int, n_variants: int, *, may_be_swapped: bool) -> None:
    """With REF and ALT swapped, rare variants look common, and what is left to test is not what was meant."""
    if n_major > n_variants / 2:
        message = (
            f"In {n_major:,} of {n_variants:,} variants the ALT allele is the commoner one. Are REF and ALT swapped?"
        )
        if may_be_swapped:
            message += " --ref-first says that the first allele of a .bim or BGEN is REF, as in UK Biobank's BGEN."
            require(n_major < min(_FEW_VARIANTS, n_variants), f"{message} Add that option, or drop it.")
        log.warning(message)


@dataclass(frozen=True)
class _Filter:
    """Runs on the workers."""

    index: GeneIndex
    max_af: float
    conditioned: Sequence[Variant]
    n_samples: int

    def __call__(self, chunk: Chunk) -> Iterator[Part]:
        waiting, reasons, others, common = [], [], [], []
        for rows in chunk():
            rows = self.index.number(rows)
            af, reason = judge(rows, self.max_af)
            position = rows["position"].to_numpy()
            for variant in self.conditioned:
                for row in np.flatnonzero(position == self.index.layout.genome.global_position(variant)).tolist():
                    if (rows["ref"][row].as_py(), rows["alt"][row].as_py()) == (variant.ref, variant.alt):
                        reason[row] = _CONDITIONED
            common.append(rows.select(_OF_THE_COMMON).filter(np.isin(reason, (_COMMON, _NOT_KEPT, _MAJOR))))
            spent = [*self.index.layout.gene_columns, "label", "af", "allele_count"]
            rows = rows.select([name for name in rows.column_names if name not in spent]).append_column("af", [af])
            others.append(rows.select(_SITE).filter(reason != TESTED))
            waiting.append(rows.filter(reason == TESTED) if reason.any() else rows)
            reasons.append(reason)
            if sum(table.nbytes for table in waiting) >= _PART_BYTES:
                yield self._part(waiting, np.concatenate(reasons), others, common)
                waiting, reasons, others, common = [], [], [], []
        if waiting:
            yield self._part(waiting, np.concatenate(reasons), others, common)

    def _part(self, tables: list[pa.Table], reasons: Array, others: list[pa.Table], common: list[pa.Table]) -> Part:
        codes = variant_codes(pa.concat_tables(others))
        rows = pa.concat_tables(tables)
        gene = rows["gene"].to_numpy()
        if (np.diff(gene) < 0).any():
            rows, gene = rows.sort_by("gene"), np.sort(gene)
        genes, own = np.unique(gene, return_inverse=True)
        amounts = (None, sizes_of(rows["samples"]), sizes_of(rows["uncalled"]))
        sizes = np.column_stack([np.bincount(own, amount, len(genes)) for amount in amounts]).astype(np.int64)
        uncorrected = rows["uncalled"].is_null().to_numpy() & (rows["n_called"].to_numpy() < self.n_samples)
        by_reason = np.bincount(reasons, minlength=_N_REASONS)
        untested = reasons[reasons != TESTED]
        left_out = np.column_stack([np.where(untested == _MAJOR, _COMMON, untested), codes.view(np.int64)])
        rows = rows.drop_columns("n_called")
        counts = by_reason, left_out, pa.concat_tables(common), int(uncorrected.sum())
        return Part.of(Contents(genes, sizes, *counts, rows.schema), rows)


@dataclass(frozen=True)
class Scan:
    parts: Any  # as the workers keep them
    schema: pa.Schema  # of the parts
    sizes: Array  # (genes, 3) in the order of LIMITS
    left_out: dict[str, int]
    common: pa.Table  # as in `Contents`

    @classmethod
    def run(
        cls,
        source: Source,
        index: GeneIndex,
        max_af: float,
        conditioned: Sequence[Variant],
        n_samples: int,
        workers: Workers,
    ) -> Self:
        sizes, by_reason = np.zeros((len(index), len(LIMITS)), np.int64), np.zeros(_N_REASONS, np.int64)
        n_uncorrected, untested, common = 0, [], []
        with workers.progress("Reading genotypes"):
            parts = workers.keep(_Filter(index, max_af, conditioned, n_samples), source.chunks(index, max_af))
            for contents in workers.map(attrgetter("contents"), parts):
                sizes[contents.genes] += contents.sizes
                by_reason += contents.by_reason
                untested.append(contents.left_out)
                common.append(contents.common)
                n_uncorrected += contents.n_uncorrected
        check_major_alleles(int(by_reason[_MAJOR]), int(by_reason.sum()), may_be_swapped=index.layout.may_be_swapped)
        reasons, codes = np.concatenate([np.empty((0, 2), np.int64), *untested]).T
        left_out = index.left_out | {text: len(np.unique(codes[reasons == why])) for why, text in _REASONS.items()}
        left_out = {reason: count for reason, count in left_out.items() if count}
        causes = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
        if by_reason[_NOT_KEPT] and "af" in index.layout.per_variant:
            log.warning(f"{by_reason[_NOT_KEPT]:,} variants were too common to keep, and stay out whatever their `af`.")
        if not by_reason[TESTED]:
            singleton = 1 / (2 * n_samples)
            hint = f" Among {n_samples:,} people a singleton has the frequency {singleton:.3g}."
            raise ValueError(f"max_af: no variant passes at {max_af} ({causes})." + hint * (singleton > max_af))
        for size, (what, limit) in zip(sizes.T, LIMITS.items(), strict=True):
            advice = "leave out its variants with low call rates" if what == "missing calls" else "lower max_af"
            problem = f"gene: {index.name(int(size.argmax()))} has {size.max():,} {what}, and the limit is {limit:,}."
            require(int(size.max()) <= limit, f"{problem} Split it, or {advice}.")
        if n_uncorrected:
            log.warning(
                f"{n_uncorrected:,} tested variants have missing calls, and kept carriers of format 1 do not say "
                "whose. They count as non-carriers, so P values are too small if missing calls go with the trait. "
                "Run sparsify again."
            )
        if left_out:
            log.info(f"Variants left out: {causes}.")
        return cls(parts, contents.schema, sizes, left_out, pa.concat_tables(common))

    def fit_scaling(self, index: GeneIndex, workers: Workers, *, rescale: bool) -> dict[str, ScoreScale]:
        scores = list(zip(index.layout.score_names, index.layout.score_columns, strict=True))
        at_once = max(_SCORES_AT_ONCE // int(self.sizes[:, 0].sum()), 1)
        fit = partial(ScoreScale.fit, rescale=rescale)
        scaling: dict[str, ScoreScale] = {}
        for start in range(0, len(scores), at_once):
            group = scores[start : start + at_once]
            values = pa.concat_tables(workers.map(methodcaller("columns", [column for _, column in group]), self.parts))
            scaling |= {name: fit(name, values[column].to_numpy()) for name, column in group}
        return scaling
