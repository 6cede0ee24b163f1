"""Files of relatives: tables of pairs with their kinship, and GCTA's and SAIGE's sparse matrices of twice that."""

import io
import json
import logging
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.io import mmread

from ..data.types import Array
from ..failures import require
from ..readers.storage import exists, naming
from . import values
from .delimited import Header, find_header
from .fields import read_fields
from .pairs import Pairs
from .sample_ids import SampleList
from .text import first_lines, read_lines, write_text

logger = logging.getLogger(__name__)

_FIRST, _SECOND, _KINSHIP = ("iid1", "id1", "is", "i"), ("iid2", "id2", "js", "j"), ("kinship", "kin")
_NO_ESTIMATE = ("-inf", "-nan")  # plink2's, for a person with no heterozygous call


def read_kinship(path: str, family_ids: Array | None, ids: Array) -> sparse.csr_array:
    """The samples' relationship matrix: twice the kinship, symmetric, with a zero diagonal.

    These tables hold the kinship coefficient:

    - UK Biobank's ukb_rel, with ID1, ID2 and Kinship
    - KING's .kin0 and .kin, which add family ids. Name either: the other is read too if it is beside it
    - plink2's --make-king-table, with IID1, IID2, KINSHIP, and any FID1 and FID2
    - All of Us's, or an export of pc_relate, with i.s, j.s and kin, or i, j and kin

    GCTA's .grm.sp, beside its .grm.id, and SAIGE's MatrixMarket file, beside its .sampleIDs.txt, hold twice the
    kinship.

    A pair with someone who is not a sample, or has withdrawn (a negative id), is left out. A pair that comes twice is
    averaged, or refused if its kinships differ by more than 0.01. A negative or missing estimate means unrelated. A
    person with themselves only checks the scale. A kinship above 0.5 is read as 0.5, and refused above 0.65, or in a
    matrix above 0.65 of the diagonal. A file without pairs gets a warning, and one in which no id matches is refused.
    """
    path = str(path)
    name = re.sub(r"\.(gz|bgz|zst)$", "", path)
    if first_lines(path, 1)[0][1].startswith("%%MatrixMarket"):
        pairs = _read_matrix_market(path, name)
    elif header := _pair_header(path):
        pairs = _read_tables([header, *_other_king_table(header, name)])
    elif name.endswith(".grm.sp"):
        pairs = _read_gcta(path, name)
    else:
        raise ValueError(
            f"{path} does not say whether it holds the kinship of pairs, or twice that. Give a table with the columns "
            "ID1, ID2 and Kinship (0.25 for siblings), GCTA's .grm.sp or SAIGE's .mtx."
        )
    return pairs.matrix(family_ids, ids)


def write_kinship(path: str, matrix: sparse.sparray, family_ids: Array | None, ids: Array) -> None:
    """Write a relationship matrix as a table of pairs and their kinship, with plink2's column names."""
    require(matrix.shape == (len(ids), len(ids)), f"The matrix is {matrix.shape}, but there are {len(ids):,} ids.")
    upper = sparse.triu(matrix, 1, format="csr").tocoo()
    names = {"IID": ids} if family_ids is None else {"FID": family_ids, "IID": ids}
    columns = {
        f"{name}{side}": np.asarray(own)[places]
        for side, places in enumerate((upper.row, upper.col), 1)
        for name, own in names.items()
    }
    write_text(str(path), "#" + pd.DataFrame(columns | {"KINSHIP": upper.data / 2}).to_csv(sep="\t", index=False))


def _pair_header(path: str) -> Header | None:
    return find_header(path, lambda header: all(map(header.first_of, (_FIRST, _SECOND, _KINSHIP))))


def _other_king_table(header: Header, name: str) -> list[Header]:
    """KING puts the pairs within a family in .kin, and the rest in .kin0."""
    if "N_SNP" not in header.names or not name.endswith((".kin", ".kin0")):
        return []
    other = (name[:-1] if name.endswith("0") else f"{name}0") + header.path.removeprefix(name)
    if not exists(other) or (found := _pair_header(other)) is None or "N_SNP" not in found.names:
        return []
    logger.info("Reading %s too, since KING divides the pairs between the two files.", other)
    return [found]


def _read_tables(headers: list[Header]) -> Pairs:
    source = " and ".join(header.path for header in headers)
    tables = [_read_table(header) for header in headers if first_lines(header.path, 100)[-1][0] > header.line]
    if not tables:
        return Pairs.named(source, [], None, np.empty(0))
    table = pa.concat_tables(tables, promote_options="default")

    def both(name: str) -> Array:
        return np.concatenate([table[f"{name}{side}"].to_numpy() for side in (1, 2)])

    has_families = all("fid1" in each.column_names for each in tables)
    return Pairs.named(source, both("id"), both("fid") if has_families else None, 2 * table["kinship"].to_numpy())


def _read_table(header: Header) -> pa.Table:
    spellings = {"id1": _FIRST, "id2": _SECOND, "kinship": _KINSHIP}
    families = {"fid1": ("fid1", "fid"), "fid2": ("fid2", "fid")}
    if all(map(header.first_of, families.values())):
        spellings |= families
    names = {role: str(header.first_of(own)) for role, own in spellings.items()}
    columns = header.read(names.values())
    kinship = values.as_numbers(columns[names.pop("kinship")], _NO_ESTIMATE)
    people = {role: _plain_ids(header.path, values.require_text(columns[name])) for role, name in names.items()}
    return pa.table(people | {"kinship": kinship})


def _plain_ids(path: str, text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Unless pc_relate's table was flattened, Hail exports each id as {"s":"id"}."""
    if not pc.all(pc.starts_with(text, "{")).as_py():
        return text
    distinct = pc.unique(text)
    with naming(path, json.JSONDecodeError):
        keys = [list(json.loads(key).values()) for key in distinct.to_pylist()]
    require(all(len(key) == 1 for key in keys), f"{path} names a person by several fields. Export one id for each.")
    return pa.array([str(key[0]) for key in keys]).take(pc.index_in(text, distinct))


def _people_beside(path: str, *places: str) -> SampleList:
    """The people of a matrix's rows."""
    found = next((each for place in places for each in (place, f"{place}.gz") if exists(each)), None)
    require(found is not None, f"{places[0]} does not exist, and {path} cannot be read without its ids.")
    people = SampleList.read(str(found), repeats=False)
    return SampleList(path, people.ids, people.family_ids)


def _read_matrix_market(path: str, name: str) -> Pairs:
    people = _people_beside(path, f"{name}.sampleIDs.txt", f"{name.rpartition('.')[0]}.sampleIDs.txt")
    lines = [line for _, line in read_lines(path)]
    require("pattern" not in lines[0].lower(), f"{path} says which pairs are related, but not how closely.")
    with naming(path, ValueError, OverflowError):
        matrix = sparse.coo_array(mmread(io.StringIO("\n".join(lines) + "\n"), spmatrix=False))
    require(
        matrix.shape == (len(people.ids),) * 2,
        f"{path} is {matrix.shape[0]:,} by {matrix.shape[1]:,}, but .sampleIDs.txt lists {len(people.ids):,} people.",
    )
    return Pairs(people, matrix.row, matrix.col, matrix.data.astype(float))


def _read_gcta(path: str, name: str) -> Pairs:
    people = _people_beside(path, f"{name.removesuffix('.sp')}.id")
    count = len(people.ids)
    *sides, relationship = read_fields(path, 3, "two row numbers and a relationship")
    require(len(sides) == 2, f"{path} has {len(sides) + 1} columns, where a .grm.sp has 3.")
    first, second = places = [values.as_numbers(side) for side in sides]
    for side, own in zip(sides, places, strict=True):
        if (wrong := ~np.isin(own, np.arange(count))).any():
            raise ValueError(f"{side.describe(int(wrong.argmax()))}, but its .grm.id has rows 0 to {count - 1:,}.")
    diagonal = len(np.unique(first[first == second]))
    require(
        diagonal in (0, count),
        f"{path} has {diagonal:,} people on its diagonal, but its .grm.id lists {count:,}. "
        "Is it cut short, or are the ids those of another matrix?",
    )
    return Pairs(people, first.astype(int), second.astype(int), values.as_numbers(relationship, _NO_ESTIMATE))
