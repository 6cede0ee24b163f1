#!/usr/bin/env python3
"""Start, use and stop a Dataproc cluster that has Hail and hail_bayesrvat."""

import argparse
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).resolve().parent

# Python workers and Hail's off-heap values share what the JVM's heap leaves: here 4.6 GiB a core. The driver's Python
# holds every trait's null model, so its JVM gets half of the master, where hailctl would give it nine tenths.
MACHINES = (
    "--worker-machine-type=n2-highmem-8",
    "--off-heap-memory-fraction=0.6",
    "--master-memory-fraction=0.5",
    "--worker-boot-disk-size=100",
    "--secondary-worker-boot-disk-size=100",
)
PROPERTIES = (
    # A spot worker takes its shuffle files with it, and Spark gives up on a stage after four such losses.
    "spark:spark.stage.maxConsecutiveAttempts=10",
    # The cache would keep a copy of every run's null models until Spark stops.
    "spark:spark.files.useFetchCache=false",
)
# hailctl keeps only the last of a repeated flag, which would drop what `start` puts in these.
OWN_OPTIONS = {
    **{flag: flag for flag in ("--init", "--metadata", "--properties", "--region", "--project", "--dry-run")},
    **dict.fromkeys(("--num-workers", "--n-workers", "-w"), "--workers"),
}
START_NOTES = (
    "Arguments after a -- go to hailctl dataproc start, and override these: " + " ".join(MACHINES) + ". "
    "If YARN kills executors for exceeding their memory, raise the off-heap fraction. The workers that stay hold "
    "Hail's temporary files. A notebook in which Hail has started keeps the cluster from being idle, which is what "
    "--max-age is for. A dry run still needs a login, to look up the machine types."
)
STOP_NOTES = (
    "Arguments after a -- go to hailctl dataproc stop. Two small things stay: the folder "
    "gs://BUCKET/hail-bayesrvat/NAME-..., which new workers need while the cluster runs, and any autoscaling policy, "
    "named hail-bayesrvat-..."
)


def start(options: argparse.Namespace, more: list[str]) -> None:
    for flag in (word.partition("=")[0] for word in more):
        if flag in OWN_OPTIONS:
            raise ValueError(f"{flag} cannot follow the --. Give {OWN_OPTIONS[flag]} before it")
    if options.max_spot_workers is not None and options.max_spot_workers <= options.spot_workers:
        raise ValueError("--max-spot-workers must be above --spot-workers")
    if options.requester_pays and not (options.project or _setting("project")):
        raise ValueError("--requester-pays needs a project to bill: give --project")

    if options.project:
        # hailctl looks up the machine types without passing on --project.
        os.environ["CLOUDSDK_CORE_PROJECT"] = options.project

    # A new folder each time: workers that join a running cluster read theirs long after it started.
    folder = f"gs://{options.bucket}/hail-bayesrvat/{options.name}-{uuid.uuid4().hex[:8]}"
    with tempfile.TemporaryDirectory() as scratch:
        wheel = _build_wheel(Path(scratch))
        flags = [*_start_flags(options, folder, wheel.name), *more]
        _rehearse(options, flags)
        _gcloud(options, "storage", "cp", str(HERE / "init.sh"), str(wheel), f"{folder}/", *_project(options))
        if options.max_spot_workers:
            flags.insert(0, f"--autoscaling-policy={_import_policy(options, Path(scratch))}")
    try:
        _hailctl(options, "start", *flags)
    except (subprocess.CalledProcessError, SystemExit):  # hailctl exits on Ctrl-C.
        if not options.dry_run:
            deletion = shlex.join([sys.executable, __file__, "stop", options.name, *_place(options)])
            print(f"A cluster that failed to start may still be billed. If this made one: {deletion}", file=sys.stderr)
        raise


def _start_flags(options: argparse.Namespace, folder: str, wheel: str) -> list[str]:
    flags = [
        *_place(options),
        *MACHINES,
        f"--num-workers={options.workers}",
        f"--num-secondary-workers={options.spot_workers}",
        "--secondary-worker-type=spot",
        f"--init={','.join([f'{folder}/init.sh', *options.init])}",
        f"--metadata={','.join([f'BAYESRVAT_WHEEL={folder}/{wheel}', *options.metadata])}",
        f"--properties={','.join([*PROPERTIES, *_billing(options), *options.properties])}",
    ]
    limits = {"max-idle": options.max_idle, "max-age": options.max_age}
    flags += [f"--{name}={limit}" for name, limit in limits.items() if limit != "none"]
    if "all" in options.requester_pays:
        flags.append("--requester-pays-allow-all")
    elif options.requester_pays:
        flags.append(f"--requester-pays-allow-buckets={','.join(options.requester_pays)}")
    return flags


def _billing(options: argparse.Namespace) -> list[str]:
    """hailctl's flags reach only Java. The package's own readers take a variable, on the driver and the executors."""
    if not options.requester_pays:
        return []
    buckets = [] if "all" in options.requester_pays else options.requester_pays
    value = "/".join([options.project or _setting("project"), *buckets])
    return [f"{scope}BAYESRVAT_REQUESTER_PAYS={value}" for scope in ("spark-env:", "spark:spark.executorEnv.")]


def _rehearse(options: argparse.Namespace, flags: list[str]) -> None:
    """Let hailctl check the flags and look up the machine types, before anything is made."""
    try:
        with redirect_stdout(io.StringIO()):
            _hailctl(options, "start", "--dry-run", *flags)
    except subprocess.CalledProcessError as error:
        raise ValueError(
            "hailctl could not look up a machine type. It needs a login, and a project with the Compute Engine API "
            f"enabled. To see the cause, run: {shlex.join([*error.cmd, *_project(options)])}"
        ) from None


def _build_wheel(scratch: Path) -> Path:
    # From a copy: setuptools would leave a build folder in the checkout, and pack its stale files next time.
    source = scratch / "source"
    shutil.copytree(HERE.parent / "hail_bayesrvat", source / "hail_bayesrvat")
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(HERE.parent / name, source)
    subprocess.check_call([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", str(scratch), str(source)])
    return next(scratch.glob("*.whl"))


def _import_policy(options: argparse.Namespace, scratch: Path) -> str:
    """Only spot workers come and go, since Hail's temporary files are on the others' disks."""
    policy = {
        "workerConfig": {"minInstances": options.workers, "maxInstances": options.workers},
        "secondaryWorkerConfig": {"minInstances": options.spot_workers, "maxInstances": options.max_spot_workers},
        "basicAlgorithm": {
            "cooldownPeriod": "120s",
            "yarnConfig": {"scaleUpFactor": 0.5, "scaleDownFactor": 1.0, "gracefulDecommissionTimeout": "3600s"},
        },
    }
    # The name holds all that varies, so a policy that it replaces was the same.
    name = f"hail-bayesrvat-{options.workers}-spot-{options.spot_workers}-to-{options.max_spot_workers}"
    file = scratch / "policy.yaml"
    file.write_text(json.dumps(policy))
    _gcloud(options, "dataproc", "autoscaling-policies", "import", name, f"--source={file}", "-q", *_place(options))
    return name


def submit(options: argparse.Namespace, more: list[str]) -> None:
    script = options.script
    if not script.startswith("gs://"):
        if not Path(script).is_file():
            raise ValueError(f"There is no script at {script}")
        script = str(Path(script).resolve())
    _hailctl(options, "submit", script, *_place(options), "--", *more)


def run(options: argparse.Namespace, more: list[str]) -> None:
    if not more:
        raise ValueError("Give the options of `hail-bayesrvat run` after a --")
    _hailctl(options, "submit", str(HERE / "command.py"), *_place(options), "--", "run", *more)


def notebook(options: argparse.Namespace, more: list[str]) -> None:
    # Dataproc chooses the zone, and hailctl takes the region from a zone.
    describe = ["gcloud", "dataproc", "clusters", "describe", options.name, *_place(options)]
    zone = subprocess.check_output([*describe, "--format=value(config.gceClusterConfig.zoneUri)"], text=True)
    _hailctl(options, "connect", "notebook", f"--zone={zone.strip().rpartition('/')[2]}", *_project(options), *more)


def stop(options: argparse.Namespace, more: list[str]) -> None:
    _hailctl(options, "stop", *_place(options), *more)


def _hailctl(options: argparse.Namespace, command: str, *arguments: str) -> None:
    from hailtop.hailctl.dataproc.cli import app

    # In this process, so that gcloud's failure arrives as an exception and not as a printed traceback.
    try:
        app([command, *(["--dry-run"] if options.dry_run else []), options.name, *arguments], "hailctl dataproc")
    except RuntimeError as error:
        raise ValueError(f"hailctl: {error}") from None
    except SystemExit as ending:
        if ending.code:
            raise


def _gcloud(options: argparse.Namespace, *arguments: str) -> None:
    print(shlex.join(["gcloud", *arguments]), flush=True)
    if not options.dry_run:
        subprocess.check_call(["gcloud", *arguments])


def _setting(name: str) -> str:
    return subprocess.run(["gcloud", "config", "get-value", name], capture_output=True, text=True).stdout.strip()


def _project(options: argparse.Namespace) -> list[str]:
    return [f"--project={options.project}"] if options.project else []


def _place(options: argparse.Namespace) -> list[str]:
    return [f"--region={options.region}", *_project(options)]


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    """An option's type: the pattern's first group."""

    def parse(text: str) -> str:
        if match := re.fullmatch(pattern, text):
            return match[1]
        raise argparse.ArgumentTypeError(f"{text!r} is not {expected}")

    return parse


def _at_least(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if text.isdecimal() and int(text) >= least:
            return int(text)
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of {least} or more")

    return parse


def _add_start_options(parser: argparse.ArgumentParser) -> None:
    bucket = _matching(r"(?:gs://)?([a-z0-9][a-z0-9._-]+[a-z0-9])/?", "a bucket's name, without a folder")
    duration = _matching(r"(none|(?:\d+[smhd])+)", "a duration such as 90m, 12h or 2d, or none")
    pairs = _matching(r"([^,={}]+=[^,={}]*(?:,[^,={}]+=[^,={}]*)*)", "KEY=VALUE: hailctl takes none of ,={} in a value")
    script = _matching(r"(gs://[^,{}]+)", "the gs:// path of one script")

    def add(option: str, kind: Callable[[str], object], metavar: str, text: str, **settings: object) -> None:
        parser.add_argument(option, type=kind, metavar=metavar, help=text, **settings)  # type: ignore[arg-type]

    add("--bucket", bucket, "BUCKET", "where the init action and the package are put", required=True)
    add("--workers", _at_least(2), "N", "workers that stay (default: 2)", default=2)
    add("--spot-workers", _at_least(0), "N", "cheaper workers that Google may take back (default: 0)", default=0)
    add("--max-spot-workers", _at_least(1), "N", "autoscale between --spot-workers and this many")
    add("--max-idle", duration, "TIME", "delete the cluster when idle this long (default: 1h)", default="1h")
    add("--max-age", duration, "TIME", "delete it at this age, even if busy (default: 24h)", default="24h")
    for option, kind, metavar, text in (
        ("--requester-pays", bucket, "BUCKET", "pay for reading this bucket, or `all`"),
        ("--init", script, "PATH", "a further init action"),
        ("--metadata", pairs, "KEY=VALUE", "further metadata"),
        ("--properties", pairs, "KEY=VALUE", "further cluster properties"),
    ):
        add(option, kind, metavar, f"{text}; may be repeated", action="append", default=[])


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    name = _matching(r"([a-z](?:[a-z0-9-]{0,49}[a-z0-9])?)", "a cluster's name: up to 51 of a-z, 0-9 and inner hyphens")
    for action, text, receiver in (
        (start, "Create a cluster.", "hailctl dataproc start"),
        (submit, "Run a Python script on it.", "the script"),
        (run, "Run `hail-bayesrvat run` on it.", "hail-bayesrvat run"),
        (notebook, "Open JupyterLab on it.", "hailctl dataproc connect"),
        (stop, "Delete it.", "hailctl dataproc stop"),
    ):
        epilog = f"Arguments after a -- go to {receiver}."
        sub = commands.add_parser(action.__name__, help=text, description=text, epilog=epilog, allow_abbrev=False)
        sub.set_defaults(action=action)
        sub.add_argument("name", type=name, help="the cluster's name")
        sub.add_argument("--region", help="default: gcloud's dataproc/region")
        sub.add_argument("--project", help="default: gcloud's project")
        sub.add_argument("--dry-run", action="store_true", help="print the gcloud commands, and change nothing")
    commands.choices["start"].epilog = START_NOTES
    commands.choices["stop"].epilog = STOP_NOTES
    _add_start_options(commands.choices["start"])
    commands.choices["submit"].add_argument("script", help="a local file, or a gs:// path")
    return parser


def main(arguments: Sequence[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options = _parser().parse_args(arguments[:split])
    try:
        if find_spec("hailtop") is None:
            raise ValueError(f"{sys.executable} has no Hail. Use the Python that has hail_bayesrvat installed")
        if shutil.which("gcloud") is None:
            raise ValueError("gcloud is not on the PATH. Install the Google Cloud CLI, then run `gcloud auth login`")
        options.region = options.region or _setting("dataproc/region")
        if not options.region:
            raise ValueError("Give --region, or set it once with `gcloud config set dataproc/region REGION`")
        options.action(options, list(arguments[split + 1 :]))
    except ValueError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except subprocess.CalledProcessError as error:
        print(f"error: this command failed: {shlex.join(error.cmd[:5])} ...", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
