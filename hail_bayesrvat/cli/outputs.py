"""What a run leaves in its folder and on the screen."""

import json
from argparse import Namespace
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa

from .. import formats, report
from ..engine.nesting import GeneRows
from ..engine.pipeline import Run
from ..engine.review import reviewed
from ..formats.results import ResultFile, result_writer
from ..formats.small_counts import hide_in_globals, hide_in_rows
from ..formats.staging import exists, refuse_used_folder
from ..formats.text import read_lines, write_text

# The settings come last: a folder that has them is complete. Only a run in Hail writes the first.
NAMES = ("results.ht", "results.parquet", "results.tsv", "variants.tsv", "report.html", "settings.json")
_PRINTED = 10


def check_folder(folder: str, overwrite: bool) -> None:
    """Refuse a folder in use. Even with `overwrite`, a user's own variants.tsv is not ours to replace."""
    refuse_used_folder(folder, overwrite)
    settings = f"{folder}/{NAMES[-1]}"
    if exists(settings) and any('"command_line":' in line for _, line in read_lines(settings)):
        return
    if taken := [name for name in NAMES if exists(f"{folder}/{name}")]:
        raise ValueError(f"{folder}/{taken[0]} is not from a finished run, so --overwrite does not replace it")


@dataclass(frozen=True)
class SummaryFolder:
    path: str
    cohort: str


@dataclass(frozen=True)
class Folder:
    """A run calls `write`, and may add `table`. The other files come from `parquet`."""

    path: str
    notes: list[dict[str, Any]]
    min_count: int

    @property
    def table(self) -> str:
        return f"{self.path}/results.ht"

    @property
    def parquet(self) -> str:
        return f"{self.path}/results.parquet"

    @property
    def hides_counts(self) -> bool:
        return self.min_count > 1

    def write_tests(self, run: Run, cutoffs: Sequence[str], symbols: pa.Table | None, joins: Mapping[str, Any]) -> None:
        """`joins` are further globals."""
        task = GeneRows(run.index, cutoffs, symbols)
        schema = task.schema(run.study)
        with run.workers.progress("Testing genes"):
            batches = reviewed(run.workers.fetch(run.test(task, schema)))
            tables = chain([schema.empty_table()], (pa.table(batch).cast(schema) for batch in batches))
            self.write(tables, task.key, run.index.layout.genome.name, {**run.globals, **joins})

    def write(self, rows: Iterator[pa.Table], key: Sequence[str], genome: str, recorded: Mapping[str, Any]) -> None:
        """`rows` are in the order of the key, and give at least one table."""
        first = next(rows)
        with result_writer(self.parquet, first.schema) as writer:
            rows = chain([first], rows)
            for table in hide_in_rows(rows, key, self.min_count) if self.hides_counts else rows:
                writer.add(table)
            recorded = {**recorded, "notes": self.notes}
            writer.finish(key, genome, hide_in_globals(recorded, self.min_count) if self.hides_counts else recorded)

    def finish(self, options: Namespace) -> list[Any]:
        """Write the rest of `NAMES`, and return the top tests."""
        formats.write_results_tsv(self.parquet, f"{self.path}/results.tsv")
        formats.write_variants_tsv(self.parquet, f"{self.path}/variants.tsv")
        report.write(self.parquet, f"{self.path}/report.html")
        results = ResultFile(self.parquet)
        settings = {"command_line": vars(options), **results.globals, "settings": results.settings}
        write_text(f"{self.path}/settings.json", json.dumps(settings, indent=2) + "\n")
        return report.top_tests(self.parquet, _PRINTED)


def print_top(tests: list[Any], folder: str, planted: Collection[tuple[str, str]] = ()) -> None:
    # The tests are ranked by the whole gene's P, so it is shown where it is another.
    whole = any(test.mask and test.gene_neg_log10_p != test.neg_log10_p for test in tests)
    rows = [("gene", "trait", "carriers", "P", *["P, whole gene"] * whole, "")]
    for test in tests:
        mark = "planted" if (test.gene, test.phenotype) in planted else ""
        carriers = "hidden" if test.n_carriers is None else f"{test.n_carriers:,}"
        strengths = test.neg_log10_p, *[test.gene_neg_log10_p] * whole
        rows.append((test.gene, test.phenotype, carriers, *map(report.format_p, strengths), mark))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    print(f"\nThe results are in {folder}. Open {folder}/report.html.")
