"""A failure gives one message and a non-zero exit, and earlier results survive it."""

import errno
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from hail_bayesrvat.cli import commands, main
from hail_bayesrvat.failures import WORKER_DIED
from hail_bayesrvat.formats import staging
from tests.cli.made_files import Study
from tests.cli.test_staging import content

EARLIER = {"results.tsv": "earlier", "settings.json": '{"command_line": {}}'}


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


@pytest.fixture
def out(tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    for name, text in EARLIER.items():
        (folder / name).write_text(text)
    yield folder
    assert content(folder) == EARLIER
    assert len(list(folder.iterdir())) == len(EARLIER)


def message_of(command, capsys):
    assert main(command) == 1
    message = capsys.readouterr().err.partition("hail-bayesrvat: error: ")[2]
    assert 1 <= len(message.splitlines()) <= 3
    return message


def test_help_imports_nothing_slow():
    code = "import sys, hail_bayesrvat.cli; print({'hail', 'numpy', 'torch'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize(
    ("further", "message"),
    [
        ("", "exists already"),
        ("--overwrite --methods skato", "no 'skato'. Choose from"),
        ("--overwrite --phenotype-columns bmi", "no column 'bmi'"),
        ("--overwrite --annotations absent.tsv", "absent.tsv does not exist"),
        ("--overwrite --consequence-map bad=worse", "the class 'worse'"),
    ],
)
def test_mistakes_are_refused_before_a_genotype_is_read(study, out, capsys, monkeypatch, further, message):
    monkeypatch.delattr("hail_bayesrvat.cli.from_files.Run")
    assert message in message_of(study.arguments("calls.vcf.gz", out, *further.split()), capsys)


def test_overwrite_spares_a_users_own_file(study, capsys):
    (study.folder / "variants.tsv").write_text("mine")
    command = study.arguments("calls.vcf.gz", study.folder, "--overwrite")
    assert "variants.tsv is not from a finished run" in message_of(command, capsys)


def test_a_truncated_vcf(study, out, capsys):
    path = study.folder / "calls.vcf.gz"
    path.write_bytes(path.read_bytes()[:-40])
    assert "truncated" in message_of(study.arguments(path, out, "--overwrite"), capsys)


@pytest.mark.parametrize("step", ["engine.parts.Part.saved", "formats.write_results_tsv", "cli.outputs.write_text"])
def test_a_full_disk(study, out, capsys, monkeypatch, step):
    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(f"hail_bayesrvat.{step}", no_space)
    assert "The disk is full" in message_of(study.arguments("calls.vcf.gz", out, "--overwrite", "--cores", "1"), capsys)


@contextmanager
def held_run(study, out, scratch):
    """A run on two cores whose workers never finish. It has begun once one of them has printed its id."""
    code = "from tests.cli.test_failures import main_that_holds; main_that_holds()"
    arguments = study.arguments("calls.vcf.gz", out, "--overwrite", "--cores", "2", "--tmp-dir", str(scratch))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    root = Path(__file__).parents[2]
    with subprocess.Popen([sys.executable, "-c", code, *arguments], cwd=root, start_new_session=True, **pipes) as run:
        try:
            yield run, int(run.stdout.readline())
        finally:
            run.kill()


def main_that_holds():
    from hail_bayesrvat.engine.pool import Pool

    work = "import os, signal; print(os.getpid(), flush=True); signal.pause()"
    Pool.keep = lambda pool, *_: list(pool.map(exec, [work]))
    sys.exit(main())


@pytest.mark.parametrize(
    ("send", "status", "message"),
    [
        (lambda run, worker: os.killpg(run, signal.SIGINT), 130, "interrupted."),
        (lambda run, worker: os.kill(run, signal.SIGTERM), 143, "stopped by SIGTERM."),
        (lambda run, worker: os.killpg(run, signal.SIGHUP), 129, "stopped by SIGHUP."),
        (lambda run, worker: os.kill(worker, signal.SIGKILL), 1, f"error: {WORKER_DIED}"),
    ],
    ids=["Ctrl-C", "SIGTERM", "hang-up", "killed worker"],
)
def test_a_signal_leaves_no_process_and_no_file(study, out, tmp_path, send, status, message):
    with held_run(study, out, scratch := tmp_path / "scratch") as (run, worker):
        send(run.pid, worker)
        printed = run.stderr.read()  # which ends only once no process holds the pipe
        assert run.wait() == status
    assert printed.endswith(f"hail-bayesrvat: {message}\n")
    assert "Traceback" not in printed
    assert not list(scratch.iterdir())


def test_workers_die_with_a_killed_run_and_the_next_run_clears_its_files(study, out, tmp_path, capsys):
    scratch = tmp_path / "scratch"
    further = "--overwrite", "--cores", "1", "--tmp-dir", str(scratch), "--phenotype-columns", "absent"

    def left_after_another_run():
        message_of(study.arguments("calls.vcf.gz", out, *further), capsys)
        return len([*out.glob(".incomplete-*"), *scratch.iterdir()])

    with held_run(study, out, scratch) as (run, _):
        assert left_after_another_run() == 2
        run.kill()
        run.stderr.read()
    assert left_after_another_run() == 0


def test_a_second_signal_does_not_cut_the_clean_up_short(study, out, monkeypatch, capsys):
    remove = staging._remove
    monkeypatch.setattr(commands, "_from_genotypes", lambda *_: signal.raise_signal(signal.SIGTERM))
    monkeypatch.setattr(staging, "_remove", lambda path: (signal.raise_signal(signal.SIGINT), remove(path)))
    assert main(study.arguments("calls.vcf.gz", out, "--overwrite")) == 143


@pytest.mark.parametrize(
    ("number", "message"), [(signal.SIGINT, "interrupted."), (signal.SIGTERM, "stopped by SIGTERM.")]
)
def test_a_signal_on_the_route_through_hail(out, tmp_path, number, message):
    scratch = tmp_path / "scratch"
    command = [sys.executable, "-m", "hail_bayesrvat.cli", "demo", "--out", out, "--overwrite", "--tmp-dir", scratch]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        next(line for line in process.stderr if line.startswith("Simulating"))
        os.killpg(process.pid, number)
        rest = process.stderr.read()
    assert process.returncode == 128 + number
    assert f"hail-bayesrvat: {message}" in rest
    assert "Traceback" not in rest
    assert not list(scratch.glob("*"))
