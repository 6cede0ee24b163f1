"""Everything that genes are tested against, and the loop that tests them a batch at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse.linalg import ArpackError

from ..data.recessive import both_copies
from ..data.scores import ScoreScale, scale_scores
from ..data.segments import Segments
from ..data.types import Array
from ..data.variants import Variants
from ..methods import SeriesPriors
from ..methods.base import Keyed
from ..methods.effects import VARIANT_FIELDS
from ..null.carriers import CarrierData
from ..null.model import NullModel
from ..null.prepare import EVERY_CHROMOSOME, NullModels, TraitSummary
from .analysis import Analysis
from .results import ResultRows, flat_fields, result_schema

# These bound the methods' memory: in one call of them, entries; entries x traits; and genes x traits.
_MAX_ENTRIES, _MAX_VALUES, _MAX_TESTS = 150_000, 600_000, 512
# Any other error is a fault of the program, and stops the run.
NUMERICAL_FAILURES = (FloatingPointError, np.linalg.LinAlgError, ArpackError)


@dataclass(frozen=True)
class Genes:
    variants: Variants
    bounds: Sequence[int]  # (genes + 1,) where each gene's variants start
    numbers: Sequence[int]  # each gene's index among those of the whole run
    chosen: Array | None = None  # (variants,) those to test, if not all

    @property
    def sizes(self) -> Array:
        """(genes,) the variants to test."""
        by_gene = Segments(np.asarray(self.bounds))
        return (by_gene if self.chosen is None else by_gene.where(self.chosen)).sizes

    def part(self, first: int, stop: int) -> "Genes":
        """Of all their variants."""
        bounds = np.asarray(self.bounds[first : stop + 1])
        return Genes(self.variants.part(bounds[0], bounds[-1]), (bounds - bounds[0]).tolist(), self.numbers[first:stop])


@dataclass(frozen=True)
class Batch:
    data: CarrierData
    genes: Array  # its genes' indices in `Genes`
    variants: Array  # and its variants'
    traits: Array  # its traits' indices in `Study.traits`
    fold: str

    def halves(self) -> "list[Batch]":
        data = self.data
        if len(self.genes) > 1:
            halves = [
                (half, data.genes.variants.take(half)[1]) for half in np.array_split(np.arange(len(self.genes)), 2)
            ]
            return [
                replace(self, data=data.of_genes(half), genes=self.genes[half], variants=self.variants[own])
                for half, own in halves
            ]
        parts = np.array_split(np.arange(len(self.traits)), 2)
        return [replace(self, data=data.of_traits(half), traits=self.traits[half]) for half in parts]


@dataclass(frozen=True)
class Study:
    analysis: Analysis
    scaling: Mapping[str, ScoreScale]
    traits: Sequence[TraitSummary]
    chromosomes: Sequence[str] = ()  # by gene number, where the null models differ by chromosome
    # The large arrays are absent on the driver.
    sample_row: Array = field(default_factory=lambda: np.empty(0))  # each sample's row in the rest, or -1
    basis: Array = field(default_factory=lambda: np.empty(0))
    blocks: Sequence[tuple[str, NullModel]] = ()  # each with the chromosome that it is for
    folds: Sequence[str] = ()  # by gene number, where the priors differ between odd and even chromosomes
    priors: Mapping[str, SeriesPriors] = field(default_factory=dict)  # by the fold that they are for
    n_people: int = 0  # where the rows of `basis` are only carriers
    modifier: Array | None = None  # (rows of `basis`,) the covariate of an interaction
    recessive: bool = False

    @cached_property
    def method_fields(self) -> dict[str, dict[str, pa.DataType | Keyed]]:
        return {method.name: method.schema(tuple(self.scaling)) for method in self.analysis.methods}

    @cached_property
    def keyed_fields(self) -> dict[str, Keyed]:
        """By the name of the flat column."""
        return {name: kind for name, kind in flat_fields(self.method_fields).items() if isinstance(kind, Keyed)}

    def schema(self, labels: Mapping[str, pa.DataType]) -> pa.Schema:
        """That of the results, for variants with these labels."""
        names = ["allele_count", "case_allele_count"]
        names += [name for method in self.analysis.methods for name in method.variant_fields]
        names += ["neg_log10_p_without"] * self.analysis.leave_one_out
        plain = {name: kind for name, kind in VARIANT_FIELDS.items() if name != "n_homozygotes" or not self.recessive}
        return result_schema(self.method_fields, {**labels, **dict.fromkeys(names, pa.float64()), **plain})

    @cached_property
    def _trait_indices(self) -> list[Array]:
        """For each block, its traits' indices in `traits`."""
        index = {trait.name: index for index, trait in enumerate(self.traits)}
        return [np.array([index[name] for name in null.names]) for _, null in self.blocks]

    def batches(self, genes: Genes) -> Iterator[Batch]:
        """Every gene that has a carrier, with every trait that can be tested."""
        variants, n_rows = self._recessive(genes) if self.recessive else genes.variants, len(self.basis)
        entries = Segments(variants.starts)
        if n_rows < len(self.sample_row):
            entries = entries.where(self.sample_row[variants.sample] >= 0)
        carried = np.flatnonzero(entries.sizes if genes.chosen is None else entries.sizes * genes.chosen)
        by_gene = Segments(np.searchsorted(carried, genes.bounds))
        n_entries = by_gene.sum(entries.sizes[carried])
        chromosomes = [self.chromosomes[number] if self.chromosomes else EVERY_CHROMOSOME for number in genes.numbers]
        folds = [self.folds[number] if self.folds else "" for number in genes.numbers]
        width = max((len(null.names) for _, null in self.blocks), default=1)

        for chromosome, fold in dict.fromkeys(zip(chromosomes, folds, strict=True)):
            own = np.flatnonzero((np.array(chromosomes) == chromosome) & (np.array(folds) == fold) & (n_entries > 0))
            for chosen in _in_batches(own, n_entries[own], width):
                groups, kept = by_gene.take(chosen)
                kept = carried[kept]
                batch = variants.batch(groups, kept, self.scaling, self.sample_row, self.n_people or n_rows)
                uncalled = list(variants.uncalled_rows(kept, self.sample_row, n_rows))
                at_once = max(_MAX_VALUES // len(batch.sample), 1)
                for (fitted_for, null), indices in zip(self.blocks, self._trait_indices, strict=True):
                    if fitted_for == chromosome:
                        offsets = np.vstack([null.call_offsets(part) for part in uncalled]) if uncalled else None
                        data = CarrierData(batch, null, self.basis, np.arange(len(indices)), offsets, self.modifier)
                        for traits in np.split(data.traits, range(at_once, len(indices), at_once)):
                            yield Batch(data.of_traits(traits), chosen, kept, indices[traits], fold)

    def _recessive(self, genes: Genes) -> Variants:
        variants, gene = genes.variants, Segments(np.asarray(genes.bounds)).owner
        is_lof = False if variants.consequence is None else variants.consequence == 0
        return both_copies(variants, gene, genes.chosen, is_lof + scale_scores(self.scaling, variants.scores)[1] / 2)

    def test(self, genes: Genes, schema: pa.Schema) -> pa.RecordBatch:
        results = ResultRows(schema, genes.numbers, [trait.status for trait in self.traits])
        first_row, untested = (
            np.arange(len(genes.numbers))[:, None] * len(self.traits),
            np.ones(len(genes.numbers), bool),
        )
        for batch in self.batches(genes):
            untested[batch.genes], pending = False, [batch]
            while pending:
                batch = pending.pop()
                rows = first_row[batch.genes] + batch.traits
                labels = {name: values[batch.variants] for name, values in genes.variants.labels.items()}
                try:
                    results.add(rows, batch.data, self.analysis.with_priors(self.priors.get(batch.fold)), labels)
                except NUMERICAL_FAILURES as error:
                    # One test's failure must not take the others with it.
                    if rows.size > 1:
                        pending += batch.halves()
                    else:
                        results.status[rows] = f"failed: {str(error) or type(error).__name__}"
        testable, empty = np.flatnonzero([trait.status == "ok" for trait in self.traits]), genes.sizes == 0
        results.add_untested(first_row[untested & empty] + testable, "no_variants")
        results.add_untested(first_row[untested & ~empty] + testable, "no_carriers")
        return results.to_arrow()


def _in_batches(genes: Array, n_entries: Array, n_traits: int) -> Iterator[Array]:
    most_entries, most_genes = min(_MAX_ENTRIES, _MAX_VALUES // n_traits), max(_MAX_TESTS // n_traits, 1)
    start, total = 0, np.concatenate([[0], n_entries.cumsum()])
    while start < len(genes):
        fitting = int(np.searchsorted(total, total[start] + most_entries, side="right")) - 1
        stop = min(max(fitting, start + 1), start + most_genes)
        yield genes[start:stop]
        start = stop


def cohort_arrays(models: NullModels) -> dict[str, Any]:
    """The fields of a `Study` that all its traits share."""
    return {"sample_row": models.sample_row, "basis": models.basis.astype(np.float32), "modifier": models.modifier}
