"""Embedding in this process: a lane for each GPU, or several that share the CPU's cores."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from candor_registry._utils.devices import visible_devices
from candor_registry._utils.machine import usable_cores
from candor_registry.embedding.executors.device_worker import load_file, open_device_workers
from candor_registry.embedding.executors.scheduler import WorkerPool
from candor_registry.embedding.job import EmbeddingJob
from candor_registry.encoders.encoder import load_encoder
from candor_registry.encoders.source import EncoderSource
from candor_registry.errors import CandorError

_MAX_CPU_WORKERS = 8
_IMAGES_PER_WORKER = 64
"""Fewer would not repay loading another copy."""


@contextmanager
def _threads_each(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def local_pool(
    sources: Sequence[EncoderSource], jobs: Sequence[EmbeddingJob], device: str, cpu_copies: int
) -> Iterator[WorkerPool]:
    """``cpu_copies`` is how many copies of the encoders the memory has room for.

    The threads of one forward pass wait for each other after every step, and so for whichever
    shares its core with the decoding. Separate passes on fewer threads do not.
    """
    devices, threads = visible_devices(device), min(torch.get_num_threads(), usable_cores())
    where = f"{len(devices)} GPUs" if len(devices) > 1 else devices[0].type
    if devices[0].type == "cpu":
        worthwhile = max(job.missing for job in jobs) // _IMAGES_PER_WORKER
        most = max(1, min(cpu_copies, worthwhile, _MAX_CPU_WORKERS))
        lanes = min(most, threads)
        devices, threads = devices * lanes, -(-threads // lanes)
    loaded = {}
    for number, (source, job) in enumerate(zip(sources, jobs, strict=True)):
        try:
            copies = [load_encoder(source, each) for each in devices]
            source.check_unchanged()
            job.note_parameters(copies[0].parameters)
            loaded[number] = copies
        except (CandorError, OSError, MemoryError, SystemExit) as error:
            job.failure = error
    by_device = [
        dict(zip(loaded, each, strict=True)) for each in zip(*loaded.values(), strict=True)
    ]
    with _threads_each(threads), open_device_workers(by_device, load_file) as workers:
        yield f" on {where}", workers
