"""python -m benchmarks [NAME ...]"""

import argparse
import logging
import tempfile
from pathlib import Path

import hail as hl
import pandas as pd

from . import direct, files_and_plots, fits, regenie, scans, shapes, summaries
from .measure import start_hail
from .pages import DOCS, markdown, write_into

ON_ARRAYS = (
    fits.bayesrvat_authors,
    fits.bf_authors,
    fits.methods,
    fits.designs,
    fits.gene_sizes,
    fits.further_traits,
    fits.arrays,
    fits.devices,
)
COMMANDS = (
    regenie.regenie,
    direct.whole_exome,
    direct.missing_in_files,
    summaries.summaries,
    files_and_plots.cold_commands,
)
THROUGH_HAIL = (
    *(scans.one_more_gene, scans.paper_gene, scans.one_more_trait, scans.two_cores, scans.worker_memory, scans.exome),
    *(scans.missing_calls, shapes.shapes, files_and_plots.files_and_plots),
)
NAMES = [benchmark.__name__ for benchmark in (*ON_ARRAYS, *COMMANDS, *THROUGH_HAIL)]


def show(benchmark, options):
    print(f"\n== {benchmark.__name__}: {benchmark.__doc__}", flush=True)
    found = benchmark(options)
    table = pd.DataFrame(found).T if isinstance(next(iter(found.values())), dict) else pd.Series(found)
    print(table.to_string(float_format=lambda value: f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"), flush=True)
    if options.write_docs and "skipped" not in found:
        name, about = benchmark.__name__, " ".join(benchmark.__doc__.split())
        frame = table if table.ndim > 1 else table.to_frame("").T
        write_into(DOCS / "benchmarks.md", name, markdown(frame, f"`{name}`: {about}"))


def main():
    parser = argparse.ArgumentParser(description="Time the package. Run it on an idle Linux machine.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(NAMES)}")
    parser.add_argument("--bayesrvat", type=Path, help="a checkout of github.com/AIH-SGML/BayesRVAT")
    parser.add_argument(
        "--bf", type=Path, help="a checkout of github.com/Amelia-uoft/BF-SBDMCMC; needs R, mvtnorm and MASS"
    )
    parser.add_argument("--regenie", type=Path, help="a binary of github.com/rgcgithub/regenie; needs plink2")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--write-docs", action="store_true", help="replace their tables in docs/benchmarks.md")
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    names = options.names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"unknown benchmarks: {sorted(unknown)}")
    logging.getLogger("hail_bayesrvat").setLevel(logging.ERROR)

    for benchmark in (*ON_ARRAYS, *COMMANDS):
        if benchmark.__name__ in names:
            show(benchmark, options)
    if chosen := [benchmark for benchmark in THROUGH_HAIL if benchmark.__name__ in names]:
        with tempfile.TemporaryDirectory() as folder:
            start_hail(folder, options.cores)
            for benchmark in chosen:
                show(benchmark, options)
            hl.stop()


if __name__ == "__main__":
    main()
