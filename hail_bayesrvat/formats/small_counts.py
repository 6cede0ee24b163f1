"""Results without any count of people from 1 to `min_count` - 1, nor what would give one away.

A group of carriers has three counts: all of them, the cases and the controls. It is shown only if none is small, nor
any sum or difference with the groups already shown for its gene and trait. A field that no rule here names is hidden.

The report, both TSV writers and every plot but `plot.burden` take `min_count`. What is hidden is missing in a table,
and "hidden" on the page. These are shown:

- Always: the key, `status`, `interval`, P values, `log10_bf`, `log_likelihood_ratio`, `converged`, `weights` and
  `architecture`.
- A row's `n_carriers`, `n_case_carriers`, `n_variants` and `effect`, by the rule above. A gene's masks with smaller P
  come first, up to five.
- A class's counts and effect, and for pLoF also `lof_effect` and `plof.beta`, by the same rule, and only if one mask of
  the gene is shown. `ais` needs every class to be shown.
- A variant, if its carriers, cases and controls are surely not small. It keeps its name, class, `burden`, PIPs and P
  values, and loses its counts, frequency and effect.
- `n_samples`, `n_cases` and the people left out, if they are not small. `n_cases` also needs enough controls.
- Of the log, the warnings, without their counts and examples.
- Never: `allele_count`, other betas and standard errors, and fields that you added.

A binary trait's QQ plot then has all its tests and no lambda, since the counts that are left would be a biased choice.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.consequence import CLASSES
from ..data.types import Array
from .results import Results, Where, alternatives, as_results

_NEEDED = ("n_samples", "n_cases", "n_carriers", "n_case_carriers", "neg_log10_p")
_P_VALUES = ("p_value", "neg_log10_p")
_ALWAYS = ("gene_symbol", "status", "interval", "effect_unit", *_P_VALUES, "gene_p_value", "gene_neg_log10_p")
_ALWAYS_IN_A_METHOD = (
    *_P_VALUES,
    "joint_p_value",
    "joint_neg_log10_p",
    "log_likelihood_ratio",
    "log10_bf",
    "converged",
    "weights",
    "architecture",
)
_ALWAYS_IN_A_VARIANT = ("locus", "alleles", "consequence", "burden", "pip", "bf_pip", "neg_log10_p_without", *_P_VALUES)
# An interval's width counts the carriers, and an odds ratio then counts the cases.
_WITH_THE_ROW = ("n_variants", "n_carriers", "n_case_carriers", "effect", "effect_lower", "effect_upper")
_WITH_LOF = ("plof.beta", "plof.standard_error", *(f"bayesrvat.lof_effect{end}" for end in ("", "_lower", "_upper")))
_BY_CLASS = ("carriers_by_consequence", "effect_by_consequence")
_COUNTS_OF_PEOPLE = ("samples_left_out", "people_left_out", "relatives")
_MOST_MASKS = 5  # each one triples the sums to check
# Whole numbers, percentages, and quoted examples, which may be a person's id.
_COUNT_IN_TEXT = re.compile(r"(?<!\w)'[^']*'|(?<![\w.,])\d+(?:,\d{3})*(?:\.\d+(?=%))?(?!\w|[.,]\d)")


def check_min_count(min_count: int) -> None:
    if not isinstance(min_count, Integral) or isinstance(min_count, bool) or min_count < 0:
        raise ValueError(f"min_count: {min_count!r} is not a whole number of people")


def is_small(counts: Any, min_count: int) -> Any:
    return (counts != 0) & (np.abs(counts) < min_count)


def with_min_count(results: Any, min_count: int) -> Results:
    """`as_results`, with small counts hidden as the rows are read."""
    check_min_count(min_count)
    table = as_results(results)
    return table if min_count <= 1 or min_count <= table.globals.get("min_count", 0) else _Hiding(table, min_count)


def hide_in_globals(recorded: Mapping[str, Any], min_count: int) -> dict[str, Any]:
    """A hidden count is None. Of the log, only the warnings stay, without their numbers."""
    check_min_count(min_count)
    found: dict[str, Any] = dict(recorded) | {"min_count": int(min_count)}
    for name in set(_COUNTS_OF_PEOPLE) & set(recorded):
        found[name] = {why: None if n is None or is_small(n, min_count) else n for why, n in recorded[name].items()}
    if "phenotypes" in recorded:
        found["phenotypes"] = [dict(trait) for trait in recorded["phenotypes"]]
        for trait in found["phenotypes"]:
            people = _group(*np.array([trait["n_samples"], trait["n_cases"]], float))
            trait |= {name: None for name, shown in _shown_of_traits(people, min_count).items() if not shown}
    if "notes" in recorded:
        warnings = (note for note in recorded["notes"] if note["warning"])
        found["notes"] = [note | {"text": _COUNT_IN_TEXT.sub("[hidden]", note["text"])} for note in warnings]
    return found


def hide_in_rows(
    batches: Iterable[pa.Table | pa.RecordBatch], key: Sequence[str], min_count: int
) -> Iterator[pa.Table]:
    """The same rows and schema, with nulls for what is hidden. A gene's rows must come one after another."""
    check_min_count(min_count)
    for rows in _whole_genes(map(pa.table, batches), key[0]):
        shown = _Shown.of(rows, key, min_count)
        yield pa.table(
            [shown.column(name, rows[name].combine_chunks()) for name in rows.column_names], rows.column_names
        )


class _Hiding(Results):
    def __init__(self, source: Results, min_count: int) -> None:
        source.require(*_NEEDED)
        self.source, self.min_count, self.key, self.fields = source, min_count, source.key, source.fields

    @cached_property
    def globals(self) -> dict[str, Any]:
        return hide_in_globals(self.source.globals, self.min_count)

    def batches(self, names: Sequence[str], where: Where | None = None) -> Iterator[pa.Table]:
        if all(_is_always_shown(name, self.key) for name in names):
            return self.source.batches(names, where)
        chosen_by = {name for fields in where or () for name in alternatives(fields)}
        assert chosen_by <= {self.key[0], "gene_symbol", "phenotype"}, "a gene's masks are judged together"
        needed = dict.fromkeys([*names, self.key[0], "phenotype", *_NEEDED, *self.present(_BY_CLASS[0])])
        hidden = hide_in_rows(self.source.batches(list(needed), where), self.key, self.min_count)
        return (rows.select(list(names)) for rows in hidden)


def _whole_genes(batches: Iterable[pa.Table], gene: str) -> Iterator[pa.Table]:
    """The same rows, cut only between genes."""
    held = None
    done: set[str] = set()
    for batch in batches:
        held = batch if held is None else pa.concat_tables([held, batch])
        runs = pc.run_end_encode(held[gene].combine_chunks())
        genes = runs.values.to_pylist()
        if len(set(genes)) < len(genes) or not done.isdisjoint(genes):
            raise ValueError(f"min_count: the rows must be in the order of {gene}")
        if len(genes) > 1:
            done.update(genes[:-1])
            end = runs.run_ends[-2].as_py()
            yield held[:end]
            held = held[end:]
    if held is not None:
        yield held


def _is_always_shown(name: str, key: Sequence[str]) -> bool:
    top, _, inner = name.partition(".")
    return name in key or top in _ALWAYS or inner in _ALWAYS_IN_A_METHOD


@dataclass(frozen=True)
class _Shown:
    """For each row, what of it may be shown."""

    key: Sequence[str]
    min_count: int
    columns: dict[str, Array]
    classes: Array  # (rows, CLASSES)

    @classmethod
    def of(cls, rows: pa.Table, key: Sequence[str], min_count: int) -> Self:
        samples, cases, carriers, case_carriers, strength = (_numbers(rows[name]) for name in _NEEDED)
        people, own = _group(samples, cases), _group(carriers, case_carriers)
        gene, trait = (_codes(rows[name]) for name in (key[0], "phenotype"))
        pair = np.unique(gene * (trait.max(initial=0) + 1) + trait, return_inverse=True)[1]

        masks = _shown_masks(pair, np.nan_to_num(strength, nan=-1), people, own, min_count)
        # Classes and masks cut across each other, so only a gene's single shown mask is split into classes.
        alone = masks & (np.bincount(pair, masks)[pair] == 1)
        classes = np.zeros((len(rows), len(CLASSES)), bool)
        if _BY_CLASS[0] in rows.column_names:
            groups = _class_groups(rows[_BY_CLASS[0]].combine_chunks())
            classes[alone] = _one_by_one([people[alone], own[alone]], groups[alone], min_count)
        classes[carriers == 0] = True
        columns = {
            **_shown_of_traits(people, min_count),
            **dict.fromkeys(_WITH_THE_ROW, masks | (carriers == 0)),
            **dict.fromkeys(_WITH_LOF, classes[:, 0]),
            "bayesrvat.ais": classes.all(axis=1),  # a class's is nearly its share of the carriers
        }
        return cls(key, min_count, columns, classes)

    def column(self, name: str, values: pa.Array) -> pa.Array:
        if _is_always_shown(name, self.key):
            return values
        if name in self.columns:
            return _only(values, self.columns[name])
        if name in _BY_CLASS:
            keys, own = values.flatten().flatten()
            shown = self.classes[pc.list_parent_indices(values).to_numpy(), _class_numbers(keys)]
            fields = [_only(field, shown) for field in own.flatten()]
            entries = pa.StructArray.from_arrays([keys, _like(own, fields)], fields=list(values.type.value_type))
            return _with_items(values, entries, pc.list_parent_indices(values))
        if name == "variants":
            return _common_variants(values, self.min_count)
        if pa.types.is_struct(values.type) and "neg_log10_p" in values.type.names:
            members = zip(values.type.names, values.flatten(), strict=True)
            return _like(values, [self.column(f"{name}.{own}", field) for own, field in members])
        return pa.nulls(len(values), values.type)


def _numbers(values: pa.Array | pa.ChunkedArray) -> Array:
    return values.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _codes(names: pa.ChunkedArray) -> Array:
    return names.combine_chunks().dictionary_encode("encode").indices.to_numpy().astype(np.int64)


def _class_numbers(names: pa.Array) -> Array:
    return pc.index_in(names, pa.array(CLASSES)).to_numpy()


def _group(people: Array, cases: Array) -> Array:
    """(..., 3) everyone, cases and controls. A quantitative trait has neither of the last two."""
    return np.stack([people, np.nan_to_num(cases), np.nan_to_num(people - cases)], axis=-1)


def _class_groups(by_class: pa.Array) -> Array:
    """(rows, CLASSES, 3)"""
    keys, counts = by_class.flatten().flatten()
    groups = np.full((len(by_class), len(CLASSES), 3), np.nan)
    found = _group(*(_numbers(pc.struct_field(counts, name)) for name in ("n_carriers", "n_cases")))
    groups[pc.list_parent_indices(by_class).to_numpy(), _class_numbers(keys)] = found
    return groups


def _shown_of_traits(people: Array, min_count: int) -> dict[str, Array]:
    small = is_small(people, min_count)
    return {"n_samples": ~small[..., 0], "n_cases": ~small.any(axis=-1)}


def _shown_masks(pair: Array, strength: Array, people: Array, own: Array, min_count: int) -> Array:
    """Of each gene and trait, the masks with smaller P values have the first claim."""
    rows = np.flatnonzero((own[:, 0] > 0) & ~is_small(own, min_count).any(axis=1))
    rows = rows[np.lexsort((-strength[rows], pair[rows]))]
    _, first, place = np.unique(pair[rows], return_index=True, return_inverse=True)
    rank = np.arange(len(rows)) - first[place]
    everyone = people[rows[first]]
    rows, place, rank = (values[rank < _MOST_MASKS] for values in (rows, place, rank))
    groups = np.zeros((len(first), rank.max(initial=0) + 1, 3))
    groups[place, rank] = own[rows]
    shown = np.zeros(len(pair), bool)
    shown[rows] = _one_by_one([everyone], groups, min_count)[place, rank]
    return shown


def _one_by_one(known: list[Array], groups: Array, min_count: int) -> Array:
    """(n, k) which of `groups` (n, k, 3) can join the `known` ones (n, 3), and those that joined before it."""
    sums, shown = np.zeros((len(groups), 1, 3), np.int32), np.zeros(groups.shape[:2], bool)
    for index in range(groups.shape[1]):
        for joined in known:
            step = np.nan_to_num(joined).astype(np.int32)[:, None]
            sums = np.concatenate([sums, sums + step, sums - step], axis=1)
        group = groups[:, index]
        revealed = is_small(sums + np.nan_to_num(group).astype(np.int32)[:, None], min_count).any(axis=(1, 2))
        shown[:, index] = (group[:, 0] == 0) | ((group[:, 0] > 0) & ~revealed)
        known = [np.where(shown[:, index, None], group, 0)]
    return shown


def _common_variants(lists: pa.Array, min_count: int) -> pa.Array:
    """Only those with enough carriers. Even they lose their counts, which would leave the others' as the remainder."""
    variants = lists.flatten()
    fields = dict(zip(variants.type.names, variants.flatten(), strict=True))
    alleles, in_cases = _numbers(fields["allele_count"]), _numbers(fields["case_allele_count"])
    doubled = _numbers(fields["n_homozygotes"]) if "n_homozygotes" in fields else np.inf
    counts = _group(alleles, in_cases)
    fewest_people = np.fmax(counts / 2, counts - np.reshape(doubled, (-1, 1)))
    kept = (alleles > 0) & ((counts == 0) | (fewest_people >= min_count)).all(axis=1)
    columns = [own if name in _ALWAYS_IN_A_VARIANT else pa.nulls(len(own), own.type) for name, own in fields.items()]
    return _with_items(lists, _like(variants, columns).filter(kept), pc.list_parent_indices(lists).filter(kept))


def _only(values: pa.Array, shown: Array) -> pa.Array:
    return values.take(pa.array(np.arange(len(values)), mask=~shown))


def _like(structs: pa.Array, fields: list[pa.Array]) -> pa.Array:
    return pa.StructArray.from_arrays(fields, fields=list(structs.type), mask=structs.is_null())


def _with_items(lists: pa.Array, items: pa.Array, rows: pa.Array) -> pa.Array:
    offsets = np.searchsorted(rows.to_numpy(), np.arange(len(lists) + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, items, type=lists.type, mask=lists.is_null())
