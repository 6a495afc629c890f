"""Ranks under mpirun, in a network namespace of their own. Their disks are slow, or rank 0 would keep all the work."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from local_ranks import isolated, mpirun

MIB = 1 << 20
LIMITS = ["--memory", "256MiB", "--expert-cache", "4MiB", "--context", 256, "--threads", 1]
ASK = ["Why do ships have a load line?", "--ignore-eos", "--json", *LIMITS]
SUMMARY = re.compile(r"rank (\d) \(.*\): (\d+) experts, .* peak ([\d.]+) MiB, planned ([\d.]+) MiB")


@pytest.fixture
def model(models):
    return models / "quantized.gguf"


def start(*groups, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen(isolated() + mpirun(*groups, disk_bytes=2e8), **pipes)


def finish(job, status=0, before=b""):
    try:
        out, errors = job.communicate(timeout=120)
    finally:
        job.terminate()
    assert job.returncode == status, errors.decode()
    return (before + out).decode(errors="replace"), errors.decode()


def process_of(launcher, rank):
    children = [
        pid for task in Path(f"/proc/{launcher}/task").iterdir() for pid in (task / "children").read_text().split()
    ]
    wanted = f"OMPI_COMM_WORLD_RANK={rank}".encode()
    return next(int(pid) for pid in children if wanted in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"))


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_ranks_give_one_process_answer_within_their_plans(plimsoll, model, ranks):
    words = ["run", model, *ASK, "--max-tokens", 12]
    out, errors = finish(start((ranks, words)))
    reply, alone = json.loads(out), plimsoll(*words).json
    assert (reply["tokens"], reply["logprobs"]) == (alone["tokens"], alone["logprobs"])
    assert reply["peak_bytes"] <= reply["planned_bytes"] <= 256 * MIB
    workers = SUMMARY.findall(errors)
    assert len(workers) == ranks - 1
    assert all(int(experts) > 0 and float(peak) <= float(planned) <= 256 for _, experts, peak, planned in workers)


@pytest.mark.parametrize(("blow", "word"), [(signal.SIGKILL, "failed"), (signal.SIGSTOP, "stopped answering")])
def test_losing_a_worker_in_mid_reply_changes_no_token(plimsoll, model, blow, word):
    words = ["run", model, *ASK, "--max-tokens", 150]
    job = start((3, words), bufsize=0)
    begun = job.stdout.read(1)
    worker = process_of(job.pid, 2)
    os.kill(worker, blow)
    begun += job.stdout.readline()
    if blow == signal.SIGSTOP:
        os.kill(worker, signal.SIGCONT)
    out, errors = finish(job, before=begun)
    assert json.loads(out)["logprobs"] == plimsoll(*words).json["logprobs"]
    assert re.search(rf"rank 2 \(.*\) has {word}, so the others take over", errors)


def test_a_worker_with_another_model_is_refused_by_name_and_a_copy_is_not(model, tmp_path):
    other = shutil.copy(model, tmp_path)
    groups = [(1, ["run", path, *ASK, "--max-tokens", 1]) for path in (model, other)]
    finish(start(*groups))
    with open(other, "r+b") as file:
        file.seek(-MIB, os.SEEK_END)
        file.write(bytes(MIB))
    assert re.search(r"rank 1 \(.*\) has another model", finish(start(*groups), status=4)[1])


def test_a_workers_own_trouble_is_told_by_its_name(model):
    root = (1, ["run", model, *ASK])
    errors = finish(start(root, (1, ["run", model, "--memory", "20MiB"])), status=3)[1]
    assert re.search(r"rank 1 \(.*\): too little memory: .* --memory \d+MiB would fit", errors)
    assert re.search(r"rank 1 \(.*\): .*missing.gguf", finish(start(root, (1, ["run", "./missing.gguf"])), status=4)[1])


def test_the_plan_shows_each_rank(model):
    plan = json.loads(finish(start((3, ["plan", model, "--json", "--probe", *LIMITS])))[0])
    assert len(plan["other_ranks"]) == 2
    for rank in (plan, *plan["other_ranks"]):
        assert sum(item["bytes"] for item in rank["items"]) == rank["planned_bytes"]
        assert "MPI and its buffers" in [item["name"] for item in rank["items"]]
    assert all(rank["link_bytes_per_second"] > 0 for rank in plan["other_ranks"])
    assert plan["decode_tps"]["likely"] > 0


def test_plan_predicts_a_cluster_without_mpi(plimsoll, model):
    def speed(*flags):
        plan = plimsoll("plan", model, "--json", "--machine-memory", "1GiB", "--disk", "1MB", *LIMITS, *flags).json
        return plan["decode_tps"]["likely"]

    assert speed("--machines", 4) > 1.5 * speed("--machines", 2) > 1.5 * speed("--machines", 2, "--link", "0.01Mb")
    assert "On rank 2" in plimsoll("plan", model, "--machines", 3).stdout
    assert "2.5Gb" in plimsoll("plan", model, "--machines", 2, "--link", "1GB", status=2).stderr


# It runs beside the ranks, in their namespace.
CLIENT = """
import json, subprocess, sys, urllib.request
job = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
url = json.loads(job.stdout.readline())["url"]
body = json.dumps({"prompt": "Hello", "max_tokens": 4, "ignore_eos": True}).encode()
request = urllib.request.Request(url + "/v1/completions", body, {"Content-Type": "application/json"})
print(job.pid, json.load(urllib.request.urlopen(request))["usage"]["completion_tokens"], flush=True)
sys.stdin.read()
job.terminate()
job.wait()
"""


def test_a_cluster_serves_and_then_sleeps(model):
    ranks = mpirun((2, ["serve", model, "--port", 0, "--json", *LIMITS]), disk_bytes=2e8)
    command = [*isolated(), sys.executable, "-c", CLIENT, *ranks]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        launcher, tokens = map(int, client.stdout.readline().split())
        assert tokens == 4
        stats = [Path(f"/proc/{process_of(launcher, rank)}/stat") for rank in (0, 1)]

        def ticks():
            return sum(int(field) for stat in stats for field in stat.read_text().rpartition(")")[2].split()[11:13])

        time.sleep(1)
        before = ticks()
        time.sleep(2)
        assert ticks() - before < os.sysconf("SC_CLK_TCK") / 5  # one that spins would take ten times that
