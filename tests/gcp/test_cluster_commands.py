"""gcp/cluster.py, through the real hailctl, as far as a stand-in gcloud."""

import sys
import zipfile
from pathlib import Path

import pytest
import yaml

import hail_bayesrvat

START = ("start", "rvat", "--bucket=my-bucket")


def succeed(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_init_action_follows_hails_and_finds_the_whole_package(started):
    flags = started.created()
    hails, ours = flags["initialization-actions"].split(",")
    assert hails.endswith("/init_notebook.py")
    assert ours.startswith("gs://my-bucket/hail-bayesrvat/rvat-")
    assert started.path(ours).read_text().startswith("#!/usr/bin/env bash")

    package = Path(hail_bayesrvat.__file__).parent
    files = {path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts}
    packed = zipfile.ZipFile(started.path(flags["metadata"]["BAYESRVAT_WHEEL"])).namelist()
    assert {name for name in packed if ".dist-info/" not in name} == {
        path.relative_to(package.parent).as_posix() for path in files
    }


def test_a_forgotten_cluster_is_deleted(started):
    flags = started.created()
    assert (flags["max-idle"], flags["max-age"]) == ("1h", "24h")


def test_python_has_room_beside_the_jvm(started):
    properties = started.created()["properties"]
    outside_heap = int(properties["spark:spark.executor.memoryOverhead"].removesuffix("m"))
    assert outside_heap / int(properties["spark:spark.executor.cores"]) > 4.5 * 1024
    assert properties["spark:spark.driver.memory"] == "26g"


def test_nothing_is_billed_for_that_was_not_asked_for(started):
    flags = started.created()
    assert (flags["region"], flags["num-workers"], flags["num-secondary-workers"]) == ("us-central1", "2", "0")
    assert "autoscaling-policy" not in flags
    assert not [name for name in flags["properties"] if "requester" in name.lower()]


def test_every_option_reaches_gcloud(cloud):
    options = """--region europe-west2 --project other --workers 3 --spot-workers 4 --max-spot-workers 40
        --max-idle 30m --max-age none --requester-pays gs://one --requester-pays two --init gs://my-bucket/mine.sh
        --metadata A=1 --properties spark:spark.a=b -- --worker-machine-type n2-highmem-16 --subnet mine"""
    succeed(cloud.cluster(*START, *options.split()))
    flags = cloud.created()
    expected = {
        "region": "europe-west2",
        "project": "other",
        "num-workers": "3",
        "num-secondary-workers": "4",
        "secondary-worker-type": "spot",
        "max-idle": "30m",
        "max-age": None,
        "worker-machine-type": "n2-highmem-16",
        "subnet": "mine",
    }
    assert {name: flags.get(name) for name in expected} == expected
    assert [Path(script).name for script in flags["initialization-actions"].split(",")[1:]] == ["init.sh", "mine.sh"]
    assert flags["metadata"].keys() == {"A", "BAYESRVAT_WHEEL", "WHEEL", "PKGS"}
    assert flags["properties"].items() >= {
        ("spark:spark.a", "b"),
        ("spark:spark.stage.maxConsecutiveAttempts", "10"),
        ("spark:spark.hadoop.fs.gs.requester.pays.buckets", "one,two"),
        ("spark:spark.hadoop.fs.gs.requester.pays.project.id", "other"),
        ("spark-env:BAYESRVAT_REQUESTER_PAYS", "other/one/two"),
        ("spark:spark.executorEnv.BAYESRVAT_REQUESTER_PAYS", "other/one/two"),
    }

    [imported] = cloud.calls("dataproc", "autoscaling-policies")
    assert {"--region=europe-west2", "--project=other"} <= set(imported)
    policy = yaml.safe_load((cloud.folder / f"{flags['autoscaling-policy']}.yaml").read_text())
    assert policy["workerConfig"] == {"minInstances": 3, "maxInstances": 3}
    assert policy["secondaryWorkerConfig"] == {"minInstances": 4, "maxInstances": 40}


def test_a_dry_run_changes_nothing(cloud):
    printed = succeed(cloud.cluster(*START, "--dry-run", "--max-spot-workers=9", "--requester-pays=all"))
    for text in ("storage cp", "autoscaling-policies import", "clusters create rvat", "requester.pays.mode=AUTO"):
        assert text in printed
    assert cloud.calls() == []


def test_a_failed_start_says_how_to_stop_paying(cloud):
    done = cloud.cluster(*START, REFUSE="create")
    assert done.returncode == 1
    assert "cluster.py stop rvat --region=us-central1" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("more", [(), ("--dry-run",)])
def test_a_failed_look_up_of_machine_types_is_explained_before_anything_is_made(cloud, more):
    cloud.write("config", {"dataproc/region": "us-central1"})
    done = cloud.cluster(*START, *more)
    assert (done.returncode, cloud.calls()) == (2, [])
    [line] = done.stderr.splitlines()
    assert "run: gcloud compute machine-types list" in line


def test_machine_types_are_looked_up_in_the_given_project(cloud):
    cloud.write("config", {"dataproc/region": "us-central1"})
    succeed(cloud.cluster(*START, "--project=other"))
    assert cloud.created()["worker-machine-type"] == "n2-highmem-8"


def test_a_job_gets_its_arguments_as_they_were_written(cloud):
    script = cloud.folder / "my job.py"
    script.touch()
    arguments = ["--region", "chr1:1-2", "$(touch made); `x` 'a b'", "--dry-run", ""]
    succeed(cloud.cluster("submit", "rvat", "my job.py", "--", *arguments))
    [call] = cloud.calls()
    assert call[:6] == ["dataproc", "jobs", "submit", "pyspark", str(script.resolve()), "--cluster=rvat"]
    assert call[call.index("--") - 1 :] == ["--region=us-central1", "--", *arguments]
    assert not (cloud.folder / "made").exists()


def test_run_submits_the_command_line_program(cloud):
    succeed(cloud.cluster("run", "rvat", "--", "--help"))
    [call] = cloud.calls()
    assert "--genotypes" in succeed(cloud.run(sys.executable, call[4], *call[call.index("--") + 1 :]))


def test_the_notebook_opens_through_the_gateway_of_the_given_region(started, cloud):
    flags = started.created()
    assert (flags["optional-components"], flags["enable-component-gateway"]) == ("JUPYTER", "")
    printed = succeed(cloud.cluster("notebook", "rvat", "--region=europe-west2", "--project=other"))
    assert "http://127.0.0.1/gateway/jupyter/lab/" in printed.splitlines()
    assert {"--region=europe-west2", "--project=other"} <= set(cloud.calls()[-1])


def test_stop_deletes_the_cluster(cloud):
    succeed(cloud.cluster("stop", "rvat", "--project=other"))
    assert cloud.calls() == [
        ["dataproc", "clusters", "delete", "--quiet", "rvat", "--region=us-central1", "--project=other"]
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("start", "My_Cluster", "--bucket=my-bucket"), "not a cluster's name"),
        (("start", "rvat", "--bucket=gs://my-bucket/folder"), "without a folder"),
        ((*START, "--workers=1"), "2 or more"),
        ((*START, "--max-idle=soon"), "not a duration"),
        ((*START, "--spot-workers=5", "--max-spot-workers=4"), "must be above --spot-workers"),
        ((*START, "--metadata=PKGS=torch==1"), "not KEY=VALUE"),
        ((*START, "--", "--init=gs://my-bucket/mine.sh"), "Give --init before it"),
        ((*START, "--", "--num-workers", "9"), "Give --workers before it"),
        ((*START, "--", "--worker-machine-type=n2-higmem-8"), "machine type 'n2-higmem-8' not found"),
        ((*START, "--", "--worker-boot-disk-size=large"), "'large' is not a valid"),
        (("submit", "rvat", "absent.py"), "no script at absent.py"),
        (("run", "rvat"), "after a --"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_made(cloud, arguments, message):
    done = cloud.cluster(*arguments)
    assert (done.returncode, cloud.calls()) == (2, [])
    assert message in done.stderr
    assert "Traceback" not in done.stderr and "billed" not in done.stderr


def test_what_gcloud_lacks_is_named(cloud):
    cloud.write("config", {})
    assert "Give --region" in cloud.cluster(*START).stderr
    assert "give --project" in cloud.cluster(*START, "--region=us-east1", "--requester-pays=all").stderr
    assert "gcloud is not on the PATH" in cloud.cluster(*START, PATH=str(cloud.folder)).stderr
    assert cloud.calls() == []
