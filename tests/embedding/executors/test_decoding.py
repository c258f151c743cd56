"""Decoding in processes, as for a GPU, with the CPU in the GPU's place."""

import os
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import psutil
import pytest
import torch
from PIL import Image

from candor_registry import CandorError
from candor_registry._utils import worker_process
from candor_registry.embedding import job
from candor_registry.embedding.embedder import Embedder
from candor_registry.embedding.executors import decoding, local
from candor_registry.encoders.byte_pixels import trial_images
from candor_registry.encoders.preprocessing import Preprocessor
from candor_registry.errors import DataError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems use threads")
GAIN = 1


def corner(image):
    """Unknown code, so that its pixels travel as floats."""
    return torch.tensor(np.asarray(image)[:4, :4] * float(GAIN))


def workers():
    """Return the live decoding processes. One that was just killed has no command line."""
    commands = {each: each.as_dict(["cmdline"])["cmdline"] for each in psutil.Process().children()}
    return [each for each, words in commands.items() if worker_process.__name__ in (words or ())]


@pytest.fixture
def in_a_process(monkeypatch):
    monkeypatch.setattr(local, "process_count", lambda *_, **__: 1)


@pytest.mark.usefixtures("in_a_process")
def test_a_process_gives_the_vectors_that_threads_give(study, embed, monkeypatch):
    grey = study.folder / study.table.path[0]
    Image.open(grey).convert("L").save(grey)

    vectors, decoded_here = embed()

    assert (decoded_here, workers()) == (0, [])
    monkeypatch.setattr(local, "process_count", decoding.process_count)
    monkeypatch.setenv("CANDOR_CACHE_DIR", "threads")
    np.testing.assert_array_equal(vectors, embed()[0])


@pytest.mark.slow
@pytest.mark.usefixtures("in_a_process")
def test_a_dead_process_is_an_error_and_finished_work_is_kept(embed, monkeypatch):
    killed = []

    def kill(done):
        if not killed:
            killed.extend(workers())
            killed[0].kill()

    with pytest.raises(CandorError, match=r"A decoding process died \(Killed\)"):
        embed(each_batch=kill)

    monkeypatch.setattr(local, "process_count", decoding.process_count)
    assert 0 < embed()[1] < 96


@pytest.mark.slow
@pytest.mark.usefixtures("in_a_process")
def test_an_image_that_changed_is_named(study, files, source):
    images = files()
    images[5].path.write_bytes(images[6].path.read_bytes())

    with pytest.raises(DataError, match=f"{images[5].name} changed during the run"):
        Embedder(images, "cpu").embed(source())
    assert workers() == []


def decode(transform):
    with decoding.open_decoders({0: Preprocessor(transform, transform)}, Image.open, 1) as decoders:
        (part,) = decoders.submit([(image, [0]) for image in trial_images()])[:1]
        return part.result()[0][0], len(workers())


@pytest.mark.slow
def test_floats_travel_too():
    pixels, processes = decode(corner)

    assert processes == 1
    assert torch.equal(pixels, corner(trial_images()[0]))


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("lambda", "cannot be sent"),
        ("shared memory", "--shm-size"),
        ("no python", "did not start"),
        pytest.param("global", "other pixels in another process", marks=pytest.mark.slow),
    ],
)
def test_threads_take_over_and_say_why(fault, reason, monkeypatch, caplog):
    def full(*_):
        raise OSError(28, "No space left on device")

    if fault == "shared memory":
        monkeypatch.setattr(os, "posix_fallocate", full)
    if fault == "no python":
        monkeypatch.setattr(sys, "executable", "/bin/false")
    if fault == "global":
        monkeypatch.setitem(globals(), "GAIN", 2)

    pixels, processes = decode((lambda image: corner(image)) if fault == "lambda" else corner)

    assert processes == 0
    assert torch.equal(pixels, corner(trial_images()[0]))
    assert reason in caplog.text


@pytest.mark.slow
def test_a_process_ends_when_the_run_is_killed():
    script = (
        "from candor_registry._utils.worker_process import WorkerProcess\n"
        "worker = WorkerProcess('test', 64); worker.install(abs)\n"
        "print(worker.call(-1), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as run:
        assert run.stdout.readline() == b"1\n"
        (worker,) = psutil.Process(run.pid).children()
        run.send_signal(signal.SIGKILL)

    assert not psutil.wait_procs([worker], timeout=5)[1] or worker.status() == "zombie"


def test_only_a_long_run_on_a_gpu_starts_processes(files, monkeypatch):
    count = partial(decoding.process_count, cores=4)
    jobs = [job.EmbeddingJob("e", "float32", files(), None)]

    assert not job.repay_processes(jobs)
    monkeypatch.setattr(job, "PROCESSES_FROM", 96)
    assert job.repay_processes(jobs)
    monkeypatch.setattr(decoding, "usable_memory", lambda: 6 << 30)
    assert count(torch.device("cuda"), is_long=True) == 3
    assert count(torch.device("cuda"), is_long=False) == 0
    assert count(torch.device("cpu"), is_long=True) == 0


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")
def test_cuda_fed_by_processes_gives_the_vectors_of_the_cpu(files, source, decoded, monkeypatch):
    monkeypatch.setattr(job, "PROCESSES_FROM", 1)

    vectors = Embedder(files(), "cuda").embed(source()).vectors

    assert decoded == []
    monkeypatch.setenv("CANDOR_CACHE_DIR", "cpu")
    expected = Embedder(files(), "cpu").embed(source()).vectors
    assert np.abs(vectors - expected).max() <= 1e-4 * np.abs(expected).max()
