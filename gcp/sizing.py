#!/usr/bin/env python3
"""Print a Markdown table of cluster sizes, hours and costs, from measured CPU time.

It is a projection, and leaves out the time to write the results. The default prices are rough US ones.
"""

import argparse
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass

CORES = 8  # vCPUs of an n2-highmem-8, the master's and the workers' type.
FIXED_MACHINES = 2  # Workers that are not spot machines. The master is one more.
STUDIES = ("50000,2000000,1", "500000,6000000,1", "500000,6000000,100", "500000,6000000,1000")


@dataclass(frozen=True)
class Study:
    samples: int
    variants: int
    traits: int


@dataclass(frozen=True)
class Plan:
    scan_core_hours: float
    fit_core_hours: float
    spot_workers: int
    hours: float
    dollars: float


def plan(study: Study, given: argparse.Namespace) -> Plan:
    """The fewest spot workers that finish the parallel work in the time wanted."""
    scan = study.samples * study.variants / 1e9 * given.scan_seconds / 3600
    # A gene's fit works on its carriers, whose number grows with the cohort.
    scale = study.samples / given.measured_samples
    fit = given.genes * study.traits * given.fit_seconds * max(scale, 1) / 3600
    serial_hours = given.startup_minutes / 60 + study.traits * given.trait_seconds * scale / 3600
    machine_hours = (scan + fit) * given.slowdown / CORES
    spot = min(max(math.ceil(machine_hours / given.hours) - FIXED_MACHINES, 0), given.max_spot_workers)
    hours = serial_hours + machine_hours / (FIXED_MACHINES + spot)
    fee = CORES * given.dataproc_price
    hourly = (FIXED_MACHINES + 1) * (given.machine_price + fee) + spot * (given.spot_price + fee)
    return Plan(scan, fit, spot, hours, hours * hourly)


def report(given: argparse.Namespace) -> str:
    lines = [
        "| Samples | Variants | Traits | Scan, core-hours | Fits, core-hours | `--spot-workers` | Hours | US$ |",
        "|" + "---:|" * 8,
    ]
    for study in given.study or map(_study, STUDIES):
        row = plan(study, given)
        lines.append(
            f"| {study.samples:,} | {study.variants:,} | {study.traits:,} | {row.scan_core_hours:,.1f} "
            f"| {row.fit_core_hours:,.1f} | {row.spot_workers} | {row.hours:,.1f} | {row.dollars:,.2f} |"
        )
    assumptions = [
        f"The scan takes {given.scan_seconds:g} CPU seconds for a billion entries.",
        f"There are {given.genes:,} genes. One gene and trait takes {given.fit_seconds:g} CPU seconds at "
        f"{given.measured_samples:,} samples, no less in a smaller cohort, and more in proportion in a larger one.",
        f"The driver takes {given.trait_seconds:g} seconds to receive a trait and fit its null model at that size, in "
        f"proportion at others, and the cluster {given.startup_minutes:g} minutes to start. "
        "All machines are billed meanwhile.",
        f"A vCPU takes {given.slowdown:g} times the measured CPU time, to allow for shared cores, reading from a "
        "bucket, uneven tasks and lost spot workers.",
        f"The master and {FIXED_MACHINES} workers cost ${given.machine_price:g} an hour each, a spot worker "
        f"${given.spot_price:g}, and Dataproc adds ${given.dataproc_price:g} a vCPU. Each has {CORES} vCPUs. "
        "Disks, storage and network charges are left out.",
        f"Up to {given.max_spot_workers} spot workers are added, until the scan and fits take {given.hours:g} h.",
    ]
    return "\n".join([*lines, "", *(f"- {text}" for text in assumptions)])


def _positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above zero")
    return float(text)


def _count(text: str) -> int:
    return math.ceil(_positive(text))


def _study(text: str) -> Study:
    if text.count(",") != 2:
        raise argparse.ArgumentTypeError(f"{text!r} is not SAMPLES,VARIANTS,TRAITS")
    return Study(*map(_count, text.split(",")))


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    for option, kind, default, text in (
        ("--scan-seconds", _positive, None, "CPU seconds of gene_test's scan, for a billion entries"),
        ("--fit-seconds", _positive, None, "CPU seconds for one gene and trait, with all your methods"),
        ("--trait-seconds", _positive, None, "the driver's seconds to receive and fit one trait"),
        ("--measured-samples", _count, None, "the cohort's size when the last two were measured"),
        ("--genes", _count, 19000, "genes, or groups of variants"),
        ("--hours", _positive, 1, "the time wanted for the scan and the fits"),
        ("--max-spot-workers", _count, 100, "as your quota allows"),
        ("--slowdown", _positive, 2, "a cloud vCPU's time, over the measured CPU time"),
        ("--startup-minutes", _positive, 10, "from `start` to the first task"),
        ("--machine-price", _positive, 0.52, "US$ an hour for an n2-highmem-8"),
        ("--spot-price", _positive, 0.15, "the same, as a spot machine"),
        ("--dataproc-price", _positive, 0.01, "US$ an hour that Dataproc adds for a vCPU"),
    ):
        note = "" if default is None else f" (default: {default})"
        parser.add_argument(option, type=kind, default=default, required=not note, metavar="N", help=text + note)
    parser.add_argument(
        "--study", type=_study, action="append", metavar="SAMPLES,VARIANTS,TRAITS", help="a row; may be repeated"
    )
    return parser.parse_args(arguments)


if __name__ == "__main__":
    print(report(parse(sys.argv[1:])))
