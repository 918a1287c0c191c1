"""Workers, clusters and kills never change a result."""

import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing

import pandas as pd
import pytest

import crnlang
from crnlang.cli import infer as infer_command
from crnlang.data.loading import Layout, load_dataset
from crnlang.inference.protocols import Options
from crnlang.workflow import dispatch, pools
from crnlang.workflow.dispatch import run_in_pool
from crnlang.workflow.job import Task
from crnlang.workflow.settings import count_processes
from support.cli import run
from support.crashing import CrashingJob
from support.tables import poisson_matrix, save_job, steady

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends signals")

GENES = 60
LOCAL_ONLY = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A command, without its output folder, and the summary that it gives on one worker."""
    folder = tmp_path_factory.mktemp("job")
    command = ("infer", *save_job(folder, GENES), "--genes", "all", "--seed", "7")
    assert run(*command, "--workers", 1, "-o", folder / "one").status == 0
    return command, (folder / "one" / "summary.csv").read_text()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def has_kept(folder, genes):
    log = folder / ".unfinished" / "outcomes.jsonl"
    return log.exists() and log.read_bytes().count(b"\n") >= genes


def test_workers_from_a_script_without_a_main_guard(job, tmp_path):
    (_, model, counts, *_), expected = job
    (script := tmp_path / "script.py").write_text(
        "import multiprocessing, sys, crnlang\n"
        "from crnlang.workflow import dispatch\n"
        "multiprocessing.set_start_method('spawn')\n"
        "dispatch._WORTH_PROCESSES = 0\n"
        "model, counts, folder = sys.argv[1:]\n"
        "crnlang.infer(model, counts, genes='all', seed=7, workers=2, output=folder)\n"
        "print('loky' in sys.modules)\n"
    )
    command = [sys.executable, script, model, counts, tmp_path / "two"]
    assert subprocess.run(command, capture_output=True, check=True).stdout == b"True\n"
    assert (tmp_path / "two" / "summary.csv").read_text() == expected


def test_workers_that_start_before_the_imports(job, tmp_path, monkeypatch):
    command, expected = job
    monkeypatch.setattr(infer_command, "_LARGE_BYTES", 0)
    monkeypatch.setattr(dispatch, "_WORTH_PROCESSES", float("inf"))
    used, submit = set(), pools.Processes.submit
    monkeypatch.setattr(
        pools.Processes, "submit", lambda pool, work: used.add(pool) or submit(pool, work)
    )
    assert run(*command, "--workers", 2, "--draws", 0, "-o", tmp_path).status == 2
    assert run(*command, "--workers", 2, "-o", tmp_path).status == 0
    assert (tmp_path / "summary.csv").read_text() == expected
    assert [pool.started for pool in used] == [False]
    assert not multiprocessing.active_children()


def test_processes_keep_to_a_limit_on_the_cores_unless_told_otherwise(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # loky treats a container's quota alike.
    assert (count_processes(None), count_processes(3)) == (1, 3)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_run_resumes_to_the_same_result(stop, status, job, tmp_path):
    command, expected = job
    arguments = [sys.executable, "-m", "crnlang", *command, "--workers", "1", "-o", tmp_path]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE) as process:
        wait_until(lambda: has_kept(tmp_path, 3))
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == status
    assert not (tmp_path / "summary.csv").exists()
    assert run(*command, "--draws", 500, "-o", tmp_path).status == 2
    assert "Resuming" in run(*command[:-2], "--workers", 1, "-o", tmp_path).err  # Without the seed.
    assert (tmp_path / "summary.csv").read_text() == expected


def test_a_gene_that_kills_its_worker_fails_alone():
    dataset = load_dataset([steady()], poisson_matrix(20, 4), Layout(genes="all"))
    values = dataset.gene_values(dataset.genes)
    tasks = (Task(gene, None, own) for gene, own in zip(dataset.genes, values, strict=True))
    job = CrashingJob([steady()], "exact", Options(), 1, dataset.cells, True)
    results = {task.label: each for task, each in run_in_pool(job, tasks, pools.Processes(1))}
    assert "died twice" in str(results.pop("G1"))
    assert {gene: each.status for gene, each in results.items()} == dict.fromkeys(
        ["G0", "G2", "G3"], "ok"
    )


def test_work_in_this_process_ends_when_its_pool_closes():
    def endless():
        wait_until(lambda: pools.stop_if_abandoned("fitting", 0.5))

    with closing(pools.Processes(2, joining=True)) as pool:
        future = pool.submit(endless)
    assert isinstance(future.exception(60), SystemExit)


@pytest.fixture
def cluster(tmp_path):
    """The address of a scheduler of our own, its process, and its two workers'."""
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *LOCAL_ONLY]
            process = subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=tmp_path)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        file = tmp_path / "scheduler.json"
        scheduler = start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        workers = [start("worker", address, "--no-nanny", "--nthreads", n) for n in "12"]
        yield address, scheduler, workers


def test_dask_whole_and_with_processes_killed(job, cluster, tmp_path, monkeypatch):
    (command, expected), (address, scheduler, workers) = job, cluster

    def run_and_kill(victim, folder):
        def kill():
            wait_until(lambda: has_kept(folder, 3))
            victim.kill()

        (killer := threading.Thread(target=kill)).start()
        outcome = run(*command, "--scheduler", address, "-o", folder)
        killer.join()
        assert victim.wait(10) == -9
        return outcome

    assert run(*command, "--scheduler", address, "-o", tmp_path / "whole").status == 0
    assert (tmp_path / "whole" / "summary.csv").read_text() == expected
    here, there = (
        crnlang.infer(steady(), [1, 2, 3], seed=1, scheduler=where) for where in (None, address)
    )
    pd.testing.assert_frame_equal(here.draws, there.draws)

    assert run_and_kill(workers[1], tmp_path / "wounded").status == 0
    assert (tmp_path / "wounded" / "summary.csv").read_text() == expected

    monkeypatch.setattr(pools, "_CONNECT_SECONDS", 3)
    lost = run_and_kill(scheduler, tmp_path / "lost")
    assert (lost.status, "to resume" in lost.err) == (1, True)
    assert has_kept(tmp_path / "lost", 3)


def test_a_scheduler_that_does_not_answer(job, tmp_path, monkeypatch):
    monkeypatch.setattr(pools, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        status, _, err = run(*job[0], "--scheduler", address, "-o", tmp_path / "out")
    assert (status, "no Dask scheduler answers" in err) == (1, True)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "crnlang[dask]" in run(*job[0], "--scheduler", address, "-o", tmp_path / "out").err
