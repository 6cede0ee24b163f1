"""Phenotype and covariate files."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from . import values
from .delimited import ROW_NUMBER_NAMES, Column, Header, are_row_numbers, find_header, first_line_as_header, plain_name
from .follow_up import event_columns
from .missing_codes import MissingCodes
from .text import first_lines

logger = logging.getLogger(__name__)

_ID_NAMES = ("iid", "sampleid", "sample", "s", "id", "eid", "feid", "personid", "participantid", "subjectid", "indid")
# PLINK's pedigree columns and the index that R and pandas write are not data.
_NOT_DATA = ("fid", "sid", "pat", "mat", "patid", "matid", "")
# In an Oxford .sample file, the row below the header gives each column one of these types, or 0.
_TRAIT_TYPES, _COVARIATE_TYPES = "BP", "CD"
_MOST_CATEGORIES = 100
_TOTALS = ("total", "totals", "grandtotal", "sum", "mean", "average")


@dataclass(frozen=True)
class SampleFile:
    """The people of a file, and a value of each column for each of them (NaN or null where missing).

    `ids` are the people's own ids, as text.
    """

    path: str
    ids: list[str]
    family_ids: list[str] | None
    numbers: dict[str, np.ndarray]
    categories: dict[str, pa.ChunkedArray]
    # For those of `numbers` that are events: the time, and perhaps that of entry.
    times: dict[str, list[np.ndarray]] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [*self.numbers, *self.categories]


def read_phenotypes(
    path: str,
    columns: Sequence[str] | None = None,
    *,
    exclude: Sequence[str] = (),
    id_column: str | None = None,
    missing: Sequence[str] = (),
    not_missing: Sequence[str | float] = (),
    time_to_event: str | Sequence[str] = (),
) -> SampleFile:
    """Read traits: `columns`, or else every column of numbers or of case and control words but those in `exclude`.

    `missing` adds spellings of missing, such as "-9". Any other value that looks like such a code is refused,
    unless it is in `not_missing`.

    Each of `time_to_event`, as "TIME:EVENT" or "TIME:EVENT:ENTRY", is one trait, named for its event. With any, the
    only other traits are `columns`.

    The file has a header and a row for each person. `read_covariates` follows the same rules.

    - Tabs, spaces, commas or semicolons may part the columns. Quotes, gzip, CRLF, a byte order mark, empty rows and a
      title above the header are read. So is R's write.table, whose header lacks the first column, unless that cannot be
      told from a separator at the end of each row.
    - The id is `id_column`; or ``FID IID``, ``#IID``, ``sample_id``, ``eid`` or the like; or else the first column,
      unless that holds row numbers. Ids are text, so 007 does not match 7, but 1e+05 and 100000.0 are 100000. FID and
      IID match VCF samples named FID_IID.
    - In an Oxford .sample file, types B and P are traits, C covariates and D categorical covariates. The SEX of a .psam
      is a trait only if you name it.
    - An empty cell, NA, NaN, N/A, #N/A, NULL and a dot are missing. So is a -999 that is unlike the other values, as in
      REGENIE, with a warning.
    - The values that look like codes are -9, -99 and -9999 where they are unlike the others, and negative values that
      are all UK Biobank's codes, such as -1, -3 and -10. A contrast of -1 and 1, and a scale such as -2, -1, 0, 1, are
      values. With ``missing=["NA"]`` alone, a code is read as a value, with a warning.
    - The words case and control, yes and no, or true and false make a binary trait. A column of other text is passed
      over with a warning, or refused if you named it.
    - Decimal commas, thousands separators, units, inf, a person twice, North beside north, a short row and text that is
      not UTF-8 are refused.
    """
    table = _Layout.of(str(path), id_column)
    events = [[table.header.require(name) for name in each if name] for each in event_columns(time_to_event)]
    plain = list(map(table.header.require, columns or ()))
    if events:
        columns = [*plain, *(name for each in events for name in each)]
    ids, family_ids, chosen = table.read(columns, exclude, _TRAIT_TYPES)
    codes = MissingCodes.of(missing, not_missing)
    traits, missing = {}, codes.missing
    while chosen:
        column = chosen.pop(0)
        if values.holds_numbers(column, missing):
            traits[column.name] = codes.numbers(column)
        elif (status := values.as_case_status(column, missing)) is not None:
            traits[column.name] = status
        else:
            seen = ", ".join(map(repr, pc.unique(column.text)[:4].to_pylist()))
            problem = f"{path}: {column.name!r} holds text ({seen}), not numbers or case and control"
            if columns is not None:
                raise ValueError(problem)
            logger.warning("%s, so it is not tested.", problem)
    if not traits:
        raise ValueError(f"{path} has no column of numbers to test")
    times = {event: [traits[name] for name in (time, *entry)] for time, event, *entry in events}
    clocks = {name for time, _, *entry in events for name in (time, *entry)} - set(plain)
    traits = {name: numbers for name, numbers in traits.items() if name not in clocks}
    return SampleFile(str(path), ids, family_ids, traits, {}, times)


def read_covariates(
    path: str,
    columns: Sequence[str] | None = None,
    *,
    categorical: Sequence[str] = (),
    exclude: Sequence[str] = (),
    id_column: str | None = None,
    missing: Sequence[str] = (),
    not_missing: Sequence[str | float] = (),
) -> SampleFile:
    """Read covariates. Columns of text are categories, and so are those named in `categorical`.

    The file and the other arguments are as in `read_phenotypes`.
    """
    table = _Layout.of(str(path), id_column)
    declared = [table.header.require(name) for name in categorical]
    ids, family_ids, chosen = table.read(None if columns is None else [*columns, *declared], exclude, _COVARIATE_TYPES)
    declared += [name for name, kind in table.types.items() if kind == "D"]
    codes = MissingCodes.of(missing, not_missing)
    numbers, categories, missing = {}, {}, codes.missing
    for column in chosen:
        if column.name in declared:
            categories[column.name] = values.as_categories(column, missing)
        elif values.holds_numbers(column, missing):
            numbers[column.name] = codes.numbers(column, ", or name the column as categorical (--categorical)")
            if np.isnan(numbers[column.name]).all():
                raise ValueError(f"{path}: the covariate {column.name!r} has no values, which would leave out everyone")
        else:
            categories[column.name] = _undeclared_categories(column, missing)
    return SampleFile(str(path), ids, family_ids, numbers, categories)


@dataclass(frozen=True)
class _Layout:
    header: Header
    types: dict[str, str]  # by column, in an Oxford .sample file
    id_name: str
    family_name: str | None
    id_is_guessed: bool

    @classmethod
    def of(cls, path: str, id_column: str | None) -> "_Layout":
        spellings = _ID_NAMES if id_column is None else [plain_name(id_column)]
        header = find_header(path, lambda header: header.first_of(spellings)) or first_line_as_header(path)
        header, types = _with_types(header)
        known, family = header.first_of(_ID_NAMES), header.first_of(["fid"])
        if types:
            known, family = header.first_of(["id2", "id1", "id"]), header.first_of(["id1"])
        if id_column is not None:
            known = header.require(id_column)
        if known is None and all(re.fullmatch(r"[-+.,\deE]+|NA", name) for name in header.names[1:]):
            raise ValueError(
                f"{path}, line {header.line} is not a header. The file must start with its column names, "
                "such as: FID IID age sex"
            )
        return cls(header, types, known or header.names[0], None if family == known else family, known is None)

    def read(
        self, columns: Sequence[str] | None, exclude: Sequence[str], role: str
    ) -> tuple[list[str], list[str] | None, list[Column]]:
        """The ids, the family ids, and `columns` or else those that can have the role."""
        header, first = self.header, self.header.names[0]
        id_names = [name for name in (self.family_name, self.id_name) if name is not None]
        if columns is None:
            skipped = {*id_names, *map(header.require, exclude)}
            names = [name for name in header.names if name not in skipped and self._can_be(name, role)]
        else:
            names = list(dict.fromkeys(map(header.require, columns)))
        table = _without_total(header.read([*id_names, *names]), id_names)

        counts_rows = (
            first in table and plain_name(first) in ROW_NUMBER_NAMES and are_row_numbers(table[first].text.to_pylist())
        )
        if self.id_is_guessed and counts_rows:
            raise ValueError(
                f"{header.path}: its first column looks like the row numbers of R or pandas. Name the column of "
                f"sample ids (--id-column), which is one of: {', '.join(map(repr, header.names[:20]))}"
            )
        if self.id_is_guessed:
            logger.info("%s: taking the first column, %r, as the sample id.", header.path, first)
        if counts_rows and columns is None and first in names:
            logger.info("%s: %r holds row numbers, and is not used.", header.path, first)
            names.remove(first)
        if not names:
            raise ValueError(f"{header.path} has no column to use besides the sample id")

        ids = {name: values.plain_ids(values.require_text(table[name]).to_pylist()) for name in id_names}
        if (repeats := pd.DataFrame(ids).duplicated().to_numpy()).any():
            where = table[self.id_name].describe(int(repeats.argmax()))
            raise ValueError(f"{where} again. Give one row for each person")
        family_ids = None if self.family_name is None else ids[self.family_name]
        return ids[self.id_name], family_ids, [table[name] for name in names]

    def _can_be(self, name: str, role: str) -> bool:
        if self.types:
            return self.types[name] in role and plain_name(name) not in ("father", "mother")
        from_plink2 = self.header.names[0] in ("#FID", "#IID")
        return plain_name(name) not in _NOT_DATA and not (from_plink2 and name == "SEX" and role == _TRAIT_TYPES)


def _without_total(table: dict[str, Column], id_names: Sequence[str]) -> dict[str, Column]:
    """A spreadsheet's last row matches nobody, but its sums would sway what the columns are taken to hold."""
    for ids in map(table.__getitem__, id_names):
        last = len(ids.lines) - 1
        if last and plain_name(ids.text[last].as_py()).rstrip(":") in _TOTALS and ids.text[last] != ids.text[last - 1]:
            logger.warning("%s, so that row is not read as a person.", ids.describe(last))
            rest = {name: replace(own, text=own.text[:last], lines=own.lines[:last]) for name, own in table.items()}
            return _without_total(rest, id_names)
    return table


def _with_types(header: Header) -> tuple[Header, dict[str, str]]:
    """An Oxford .sample file's header, moved past the row of types; and those."""
    number, line = next((entry for entry in first_lines(header.path) if entry[0] > header.line), (0, ""))
    types = re.findall(r"[^\s,;\"]+", line)
    has_types = len(types) == len(header.names) and types[0] == "0" and set(types) <= set("0BPCD")
    plain = list(map(plain_name, header.names))
    if has_types and (plain[0] == "id1" or (plain[0] == "id" and ("missing" in plain or set(types) != {"0"}))):
        return replace(header, line=number), dict(zip(header.names, types, strict=True))
    return header, {}


def _undeclared_categories(column: Column, missing: tuple[str, ...]) -> pa.ChunkedArray:
    categories = values.as_categories(column, missing)
    labels = pc.unique(categories).drop_null().to_pylist()
    advice = "If these are its categories, name the column as categorical (--categorical)"
    if len(labels) > min(_MOST_CATEGORIES, max(len(categories) // 2, 10)):
        raise ValueError(
            f"{column.path}: the covariate {column.name!r} has {len(labels):,} different texts, such as "
            f"{labels[0]!r}. Choose the covariates (--covariate-columns). {advice}"
        )
    if pair := values.look_alike_labels(labels):
        raise ValueError(f"{column.path}: {column.name!r} has both {pair[0]!r} and {pair[1]!r}. Use one. {advice}")
    logger.info("%s: %r has %d categories.", column.path, column.name, len(labels))
    return categories
