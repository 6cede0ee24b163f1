"""Pairs of relatives as a Hail Table, shaped as `hl.pc_relate` shapes it."""

from functools import partial
from typing import Any

import hail as hl
import numpy as np
import pyarrow as pa
from scipy import sparse

from ..data.frequency import check_max_af
from ..data.types import Array
from ..engine.relatives import FROM_MORE, GivenPairs, alleles_in_chunk, infer_relatives
from ..failures import require
from ..formats.pairs import relationship_of
from .arguments import Inputs, require_spark, source_of
from .axes import columns_of
from .jobs import progress
from .people import People, joined_key
from .session import Workspace
from .source import source_for
from .transfer import to_arrow
from .workers import SparkWorkers


def infer_kinship(x: Any, max_af: float = 0.001) -> hl.Table:
    """Find relatives by the very rare alleles that they share, as `gene_test` does, but in all the rows.

    Example::

        pairs = infer_kinship(kept.carriers)
        hit = kept.filter_rows(kept.gene_id == "APOB")
        gene_test(hit.gene_id, hit.ldl, hit.carriers, consequence=hit.consequence, kinship=pairs)

    `x` is as in `gene_test`. Returns a computed Table keyed by `i` and `j`, two column keys, with their kinship
    coefficient `kin`, which is 0.25 for siblings. Who is related to whom is personal data.
    """
    require_spark()
    matrix = source_of(x)
    pairs = sparse.triu(relatives_in(x, max_af)[0], 1).tocoo()
    places = {"i": pairs.row.astype(np.int32), "j": pairs.col.astype(np.int32)}
    rows = pa.record_batch(places | {"kin": pairs.data / 2})
    with Workspace() as workspace:
        table = workspace.upload(iter([rows])).annotate_globals(_keys=columns_of(matrix.select_cols()))
        table = table.annotate(**{name: table._keys[table[name]] for name in places})
        return workspace.checkpoint(table.select_globals().key_by(*places))


def relatives_in(x: Any, max_af: float) -> tuple[sparse.csr_array, Array | None, Array]:
    """Twice the kinship of the columns, their family ids if there are any, and their ids."""
    check_max_af(max_af)
    inputs = Inputs.of(hl.str("all"), hl.int32(0), x, (), None, None, None)
    with Workspace() as workspace, progress("Reading genotypes"):
        workers, people = SparkWorkers(workspace), People(inputs, workspace)
        ids, chunks = people.ids(), source_for(inputs, people, workers, max_af).every_chunk()
        return infer_relatives(
            workers.map(partial(alleles_in_chunk, max_af), chunks), people.n_samples, FROM_MORE
        ), *ids


def pairs_in(table: hl.Table) -> GivenPairs:
    require(
        {"i", "j", "kin"} <= set(table.row), "kinship: the Table needs the fields i, j and kin, as pc_relate's has."
    )
    table = table.key_by()
    rows = to_arrow(table.select(i=joined_key(table.i), j=joined_key(table.j), kin=hl.float64(table.kin)))
    return partial(relationship_of, rows["i"].to_pylist(), rows["j"].to_pylist(), rows["kin"].to_numpy())
