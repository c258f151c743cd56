import inspect
import os
import pkgutil
import re
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, closing

import numpy as np
import pytest

from candor_registry import CandorError, InputError
from candor_registry.embedding.embedder import Embedder
from candor_registry.embedding.executors import ray_cluster, ray_placement, ray_session
from tests.shared_data import ROOT

ray = pytest.importorskip("ray")

CLUSTER = """
import sys
from candor_registry.embedding.executors.ray_session import start_private_cluster
print(start_private_cluster(num_cpus=1).address_info["gcs_address"], flush=True)
sys.stdin.read()
"""


@pytest.mark.slow
def test_a_local_cluster_equals_the_local_result_though_a_worker_is_killed(
    study, files, source, encoders, embed, monkeypatch
):
    study.grow(300)
    monkeypatch.setattr(ray_session, "usable_cores", lambda: 2)
    monkeypatch.setattr(ray_placement, "CORES_PER_ACTOR", 1)
    handles, killed, submit = set(), [], ray_cluster._RayWorker.submit

    def watched(self, items):
        handles.add(self._handle)
        if not killed:
            killed.append(ray.get(self._handle.__ray_call__.remote(lambda _: os.getpid())))
            future = submit(self, items)
            os.kill(killed[0], signal.SIGKILL)
            return future
        return submit(self, items)

    monkeypatch.setattr(ray_cluster._RayWorker, "submit", watched)
    sources = [source(), source(encoders.keen)]
    with closing(ray_cluster.RayCluster("auto")) as local:
        embedder = Embedder(files(), upcoming=sources, cluster=local)
        spread = [embedder.embed(each) for each in sources]
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        assert "dashboard" not in ray._private.worker._global_node.all_processes

    assert (len(handles), len(killed), ray.is_initialized()) == (2, 1, False)
    assert embed()[1] == embed(encoders.keen)[1] == 0
    monkeypatch.setenv("CANDOR_CACHE_DIR", "local")
    for found, each in zip(spread, sources, strict=True):
        expected = Embedder(files(), "cpu").embed(each)
        np.testing.assert_allclose(found.vectors, expected.vectors, atol=1e-5)
        assert found.parameters == expected.parameters


@pytest.mark.slow
def test_an_existing_cluster_gives_the_same_scores(cli, study, encoders, decoded, monkeypatch):
    study.configure(model=None)
    command = ["evaluate", encoders.sharp, "--json", "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CLUSTER], cwd="/", **pipes) as head:
        monkeypatch.setenv("RAY_ADDRESS", head.stdout.readline().strip())
        assert "has no GPU" in cli(*command, "--engine", "ray", "--device", "cuda", expect=2).err
        spread = cli(*command, "--engine", "ray")
        assert head.poll() is None

    assert "Embedding on 1 Ray actor: 96/96" in spread.err
    assert decoded == []
    monkeypatch.setenv("CANDOR_CACHE_DIR", "local")
    for name, finding in cli(*command).json["candidates"][0]["findings"].items():
        found = spread.json["candidates"][0]["findings"][name]
        assert found["score"] == pytest.approx(finding["score"], abs=1e-6)


@pytest.mark.slow
def test_a_dead_address_is_named_and_a_warm_cache_needs_none(cli, study, encoders, monkeypatch):
    study.configure(model=None)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{unused.getsockname()[1]}")

        failed = cli("evaluate", encoders.sharp, "--engine", "ray", expect=3)
        cli("evaluate", encoders.sharp)
        cli("evaluate", encoders.sharp, "--engine", "ray")

    assert "cannot be reached at RAY_ADDRESS" in failed.err


@pytest.mark.parametrize(
    ("private_name", "used_by"),
    [
        (ray_session.CLUSTER_SWITCH, "ray._private.services"),
        (ray_session.API_SERVER, "ray._private.node.Node.start_head_processes"),
    ],
)
def test_ray_still_has_and_uses_the_private_names_that_we_patch(private_name, used_by):
    owner, _, name = private_name.rpartition(".")

    assert hasattr(pkgutil.resolve_name(owner), name)
    assert f".{name}" in inspect.getsource(pkgutil.resolve_name(used_by))


def test_only_one_module_uses_private_names_of_ray():
    files = [*(ROOT / "candor_registry").rglob("*.py"), *(ROOT / "plugins").rglob("*.py")]

    users = [file.name for file in files if re.search(rb"ray\._", file.read_bytes())]

    assert users == ["ray_session.py"]


def test_a_worker_with_another_release_is_refused(source, monkeypatch):
    from candor_registry.embedding.executors.ray_actor import SerializedEncoder

    serialized = SerializedEncoder.read(source(), {0: "default"})
    monkeypatch.setattr("candor_registry.embedding.cache.store.version", lambda name: "0.0")

    with pytest.raises(CandorError, match="another release of timm"):
        serialized.load("cpu")


def test_without_the_extra(cli, study, encoders, monkeypatch):
    monkeypatch.setattr("candor_registry.embedding.executors.engines.find_spec", lambda name: None)

    assert "[ray]" in cli("evaluate", encoders.sharp, "--engine", "ray", expect=2).err


@pytest.mark.slow
def test_runs_take_the_free_gpus_and_wait_for_one_until_the_deadline(monkeypatch, caplog, request):
    """Ray's own scheduler, told that it has three GPUs. No actor needs to touch one."""
    caplog.set_level("INFO", "candor_registry")
    ray_session.start_private_cluster(num_cpus=6, num_gpus=3)
    request.addfinalizer(ray.shutdown)
    reserve = ray_placement.reserve

    monkeypatch.setenv("CANDOR_RAY_ACTORS", "none")
    with pytest.raises(InputError, match="CANDOR_RAY_ACTORS must be"), reserve(ray, "auto"):
        pass
    with ExitStack() as first:
        monkeypatch.setenv("CANDOR_RAY_ACTORS", "1")
        assert [each[:2] for each in first.enter_context(reserve(ray, "auto"))] == [(True, 2)]
        monkeypatch.delenv("CANDOR_RAY_ACTORS")
        with reserve(ray, "cuda") as second:
            gpus = ray.remote(ray.get_gpu_ids)
            taken = ray.get([gpus.options(**each.options).remote() for each in second])
            assert len({gpu for (gpu,) in taken}) == 2
            with reserve(ray, "cpu") as on_cores:
                assert [each[:2] for each in on_cores] == [(False, 3)] * 2

            monkeypatch.setenv("CANDOR_RAY_WAIT", "1")
            with pytest.raises(CandorError, match="3 GPUs after 1 s"), reserve(ray, "auto"):
                pass
            monkeypatch.setenv("CANDOR_RAY_WAIT", "60")
            releasing = threading.Timer(0.5, first.close)
            releasing.start()
            with reserve(ray, "auto") as third:
                assert len(third) == 1
            releasing.join()

    assert "Other jobs hold the Ray cluster's 3 GPUs. Waiting up to" in caplog.text
    assert {each["state"] for each in ray.util.placement_group_table().values()} == {"REMOVED"}
