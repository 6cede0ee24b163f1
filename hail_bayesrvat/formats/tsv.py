"""A result table as flat files for spreadsheets and R."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .results import is_dict, is_interval, is_locus
from .small_counts import with_min_count
from .text import new_file, refuse_existing

# A dictionary with more keys than this is about variants or people, not a set of columns.
_MOST_KEYS = 200
_FORMULA_START = r"^\s*[=+\-@]"
_NEEDS_QUOTES = r'[\t\r\n"]'
_CELLS_AT_ONCE = 1_000_000

type Columns = dict[str, pa.Array]


def write_results_tsv(results: Any, path: str, *, overwrite: bool = False, min_count: int = 0) -> None:
    """Write a row for each test. Nested fields are named as in `bayesrvat.p_value`; `variants` is left out.

    `results` is a Hail Table, or the path of a `results.parquet`. Counts under `min_count` are hidden.

    Numbers keep all their digits, and missing is NA. A name that starts with =, +, - or @ gets an apostrophe in front,
    so that a spreadsheet does not run it. A file is replaced only with `overwrite`.
    """
    refuse_existing(str(path), overwrite)
    table = with_min_count(results, min_count)
    names = [*table.key, *(name for name in table.fields if name not in (*table.key, "variants"))]
    _write(lambda: map(_columns, table.batches(names)), str(path))


def write_variants_tsv(results: Any, path: str, *, overwrite: bool = False, min_count: int = 0) -> None:
    """Write a row for each variant of each test that has details.

    The arguments and the format are those of `write_results_tsv`.
    """
    refuse_existing(str(path), overwrite)
    table = with_min_count(results, min_count)
    table.require("variants")

    def variants(tests: pa.Table) -> Columns:
        keys = _columns(tests)
        lists = keys.pop("variants")
        test, flat = pc.list_parent_indices(lists), lists.flatten()
        fields = dict(zip(flat.type.names, flat.flatten(), strict=True))
        name = _join(":", _locus(fields["locus"]), pc.binary_join(fields["alleles"], ":"))
        return {field: values.take(test) for field, values in keys.items()} | fields | {"variant": name}

    _write(lambda: map(variants, table.batches([*table.key, "variants"])), str(path))


def _columns(rows: pa.Table) -> Columns:
    return {name: rows[name].combine_chunks() for name in rows.column_names}


def _write(batches: Callable[[], Iterable[Columns]], path: str) -> None:
    """`batches()` gives the columns, some rows at a time. It is called twice if there are dictionaries."""
    keys = _dictionary_keys(batches())
    with new_file(path) as stream:
        for number, batch in enumerate(batches()):
            columns = dict(_leaves(batch, keys))
            if number == 0:
                stream.write("\t".join(_as_text(pa.array(list(columns))).to_pylist()).encode() + b"\n")
            step = max(_CELLS_AT_ONCE // len(columns), 1)
            for start in range(0, len(next(iter(columns.values()))), step):
                cells = [_cell(values.slice(start, step)) for values in columns.values()]
                lines = pc.binary_join_element_wise(*cells, "\t", null_handling="replace", null_replacement="NA")
                stream.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
                stream.write(b"\n")


def _dictionary_keys(batches: Iterable[Columns]) -> dict[str, list[str]]:
    """Those of each dictionary that becomes a column for each key."""
    found: dict[str, set[str]] = defaultdict(set)
    for batch in batches:
        for name, values in _leaves(batch, {}):
            if is_dict(values.type) and pa.types.is_string(values.type.value_type["key"].type):
                keys = found[name]
                if len(keys) <= _MOST_KEYS:
                    keys.update(pc.unique(values.flatten().field("key")).drop_null().to_pylist())
        if not found:
            break
    return {name: sorted(keys) for name, keys in found.items() if 0 < len(keys) <= _MOST_KEYS}


def _leaves(columns: Columns, keys: Mapping[str, list[str]], prefix: str = "") -> Iterator[tuple[str, pa.Array]]:
    for own, values in columns.items():
        name, kind = prefix + own, values.type
        if name in keys:
            yield from _leaves(_by_key(values, keys[name]), keys, f"{name}.")
        elif pa.types.is_struct(kind) and not is_locus(kind) and not is_interval(kind):
            yield from _leaves(dict(zip(kind.names, values.flatten(), strict=True)), keys, f"{name}.")
        else:
            yield name, values


def _by_key(dictionaries: pa.Array, keys: list[str]) -> Columns:
    names, values = dictionaries.flatten().flatten()
    entry = np.full((len(keys) + 1, len(dictionaries)), -1)
    key = pc.index_in(names, pa.array(keys)).fill_null(len(keys)).to_numpy()
    entry[key, pc.list_parent_indices(dictionaries).to_numpy()] = np.arange(len(values))
    return {name: values.take(pa.array(own, mask=own < 0)) for name, own in zip(keys, entry, strict=False)}


def _join(separator: str, *parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, separator)


def _locus(loci: pa.Array) -> pa.Array:
    contig, position = loci.flatten()
    return _join(":", contig, position.cast(pa.string()))


def _as_text(text: pa.Array) -> pa.Array:
    """Text that a spreadsheet does not run as a formula, and that stays in one cell."""
    distinct = text.dictionary_encode()
    given = distinct.dictionary
    safe = pc.if_else(pc.match_substring_regex(given, _FORMULA_START), _join("", "'", given), given)
    quoted = _join("", '"', pc.replace_substring(safe, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(given, _NEEDS_QUOTES), quoted, safe).take(distinct.indices)


def _cell(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return values.cast(pa.string())
    if is_interval(kind) and is_locus(kind["start"].type):
        start, end, with_start, with_end = values.flatten()
        ends = pc.if_else(with_start, "[", "("), pc.if_else(with_end, "]", ")")
        return _join("", ends[0], _locus(start), "-", _locus(end), ends[1])
    if is_locus(kind):
        values = _locus(values)
    elif pa.types.is_list(kind) and pa.types.is_string(kind.value_type):
        values = pc.binary_join(values, ",")
    elif not pa.types.is_string(kind):
        values = pa.array([None if each is None else json.dumps(each) for each in values.to_pylist()], pa.string())
    return _as_text(values)
