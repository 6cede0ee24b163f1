"""python -m validation --out DIR [CHECK ...]"""

import argparse
import logging
import sys
import time
from importlib import import_module
from pathlib import Path

from benchmarks.pages import DOCS, write_into

CHECKS = {
    "size": "size",
    "size_large": "size",
    "size_of_skat_o": "size",
    "uneven": "size",
    "missing_calls": "size",
    "real_ld": "size",
    "far_tail": "far_tail",
    "uneven_tail": "far_tail",
    "relatives": "relatives",
    "measured_effects": "measured",
    "best_possible": "best_possible",
    "learned_priors": "learned",
    "bridges": "measured",
    "paper_power": "power",
    "other_architectures": "power",
    "case_control": "power",
    "meta_size": "meta",
    "meta_power": "meta",
    "time_to_event": "study_designs",
    "recessive": "study_designs",
    "interactions": "study_designs",
    "crossed": "crossed",
    "papers_pips": "estimates",
    "pips": "estimates",
    "coverage": "estimates",
    "leave_one_out": "estimates",
}


def main():
    parser = argparse.ArgumentParser(description="Run the checks, print their tables and draw their figures.")
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"default: all of {', '.join(CHECKS)}")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the tables and figures")
    parser.add_argument("--share", type=float, default=1.0, help="of the usual number of replicates")
    parser.add_argument("--data", type=Path, help="the folder of public files that docs/validation.md lists")
    parser.add_argument("--regenie", type=Path, help="a binary of REGENIE, for `measured_effects`")
    parser.add_argument("--cores", type=int, help="for `size`; default: all")
    parser.add_argument("--write-docs", action="store_true", help="replace these checks' tables in docs/validation.md")
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    if unknown := set(options.checks) - set(CHECKS):
        parser.error(f"unknown checks: {sorted(unknown)}")
    if options.out.exists():
        parser.error(f"{options.out} exists")
    options.out.mkdir(parents=True)
    logging.getLogger("hail_bayesrvat").setLevel(logging.ERROR)

    passed = True
    for name in options.checks or CHECKS:
        start = time.monotonic()
        outcome = getattr(import_module(f"validation.{CHECKS[name]}"), name)(options)
        if outcome is None:
            print(f"\n== {name}: skipped, for want of --data")
            continue
        print(f"\n== {name} ({time.monotonic() - start:.0f} s)")
        for index, (title, table) in enumerate(outcome.tables.items()):
            print(title, table.to_string(), sep="\n")
            table.to_csv(options.out / f"{name}_{index + 1}.csv")
        for title, figure in outcome.figures.items():
            figure.savefig(options.out / f"{title}.png", dpi=90)
        (options.out / f"{name}.md").write_text(brief := outcome.for_the_manual(name, options.share), encoding="utf-8")
        if options.write_docs:
            write_into(DOCS / "validation.md", name, brief)
        for criterion, met in outcome.criteria.items():
            print("pass" if met else "FAIL", criterion, flush=True)
        passed &= all(outcome.criteria.values())
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
