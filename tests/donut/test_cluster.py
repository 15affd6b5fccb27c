import json
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support import cli
from tests.support.servers import wait_for

# In a process of its own, since Ray leaves threads and signal handlers behind.
TWO_NODES = """
import sys
from ray._private.node import Node
from ray.cluster_utils import Cluster
# Even with its reports off, this server asks the clouds' metadata services where it is.
Node.start_api_server = lambda *args, **options: None
options = {"num_cpus": 1, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
cluster = Cluster(initialize_head=True, head_node_args=options | {"include_dashboard": False})
cluster.add_node(**options)
print("address", cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # loopback only, on any system
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", TWO_NODES], **pipes) as process:
        process.address = next(x for x in process.stdout if x.startswith("address")).split()[1]
        yield process


def kill_a_worker_in_its_task(cluster):
    for process in psutil.Process(cluster.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            # Ray names a process after the call that it is in.
            if "(_Worker)).submit" in str(process.cmdline()):
                process.kill()
                return True
    return False


@pytest.mark.parametrize(
    "model",
    [
        None,
        pytest.param(
            "HuggingFaceTB/SmolLM2-135M-Instruct", marks=[pytest.mark.real, pytest.mark.slow]
        ),
    ],
)
def test_two_nodes_and_a_killed_worker_give_what_one_process_does(cluster, base, tmp_path, model):
    models = f"--teacher {model or base} --scorer {model or base}"
    models += "" if model else " --critic none --engine transformers"
    options = f"build sample --limit 18 --candidates 4 --hops 1 {models}"
    command = [cli.DONUT, *options.split(), "--out"]
    subprocess.run([*command, tmp_path / "alone"], check=True)
    spread = [*command, tmp_path / "spread", "--ray", cluster.address]
    with subprocess.Popen(spread, stderr=subprocess.PIPE, text=True) as build:
        wait_for(lambda: kill_a_worker_in_its_task(cluster) or build.poll() is not None, 300)
        said = build.communicate(timeout=600)[1]
    assert (build.returncode, "worker was lost" in said) == (0, True), said

    def candidates(name):
        lines = (tmp_path / name / "candidates.jsonl").read_bytes().splitlines()
        return [c for line in lines for c in json.loads(line)["candidates"]]

    assert len(candidates("alone")) == 72
    for found, expected in zip(candidates("spread"), candidates("alone"), strict=True):
        for score in {"critic", "helpfulness"} & expected.keys():  # sums may go in another order
            expected[score] = pytest.approx(expected[score], abs=1e-3)
        assert found == expected


def test_a_missing_extra_is_named(donut, monkeypatch):
    monkeypatch.setattr("donut.cluster.find_spec", lambda name: None)
    with pytest.raises(SystemExit, match="--ray needs Ray"):
        donut("build", "sample", "--out", "run", "--ray", "auto")
