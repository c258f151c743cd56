"""Embed in this process, with a worker for each GPU or several that share the CPU's cores."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch

from candor_registry._utils.devices import visible_devices
from candor_registry._utils.machine import usable_cores
from candor_registry.embedding.executors.decoding import process_count
from candor_registry.embedding.executors.device_worker import open_device_workers
from candor_registry.embedding.executors.scheduler import WorkerPool
from candor_registry.embedding.job import EmbeddingJob, repay_processes
from candor_registry.encoders.shared_pass import PooledEncoder, load_poolings
from candor_registry.encoders.source import EncoderSource, group_by_pass
from candor_registry.errors import CandorError

_MAX_CPU_WORKERS = 8
_IMAGES_PER_WORKER = 64  # fewer would not repay loading another copy of the encoder


@contextmanager
def local_pool(
    sources: Sequence[EncoderSource], jobs: Sequence[EmbeddingJob], device: str, cpu_copies: int
) -> Iterator[WorkerPool]:
    """Load the encoders and yield their workers: on the CPU, at most ``cpu_copies``."""
    devices, threads = visible_devices(device), min(torch.get_num_threads(), usable_cores())
    where = f"{len(devices)} GPUs" if len(devices) > 1 else devices[0].type
    if devices[0].type == "cpu":
        # The threads of one forward pass wait for each other after every step, and so for whichever
        # shares its core with the decoding. Separate passes on fewer threads do not.
        worthwhile = max(job.missing for job in jobs) // _IMAGES_PER_WORKER
        workers = max(1, min(cpu_copies, worthwhile, _MAX_CPU_WORKERS, threads))
        devices, threads = devices * workers, -(-threads // workers)
    loaded = {}
    for source, poolings in group_by_pass(sources):
        copies: Sequence[Sequence[PooledEncoder | BaseException]]
        try:
            copies = [load_poolings(source, [*poolings.values()], each) for each in devices]
            source.check_unchanged()
        except (CandorError, OSError, MemoryError, SystemExit) as error:
            copies = [[error] * len(poolings)]
        for number, outcomes in zip(poolings, zip(*copies, strict=True), strict=True):
            if errors := [each for each in outcomes if isinstance(each, BaseException)]:
                jobs[number].failure = errors[0]
            else:
                jobs[number].set_parameters(outcomes[0].encoder.parameters)
                loaded[number] = outcomes
    by_device = [
        dict(zip(loaded, each, strict=True)) for each in zip(*loaded.values(), strict=True)
    ]
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        processes = process_count(devices[0], usable_cores(), is_long=repay_processes(jobs))
        opened = stack.enter_context(open_device_workers(by_device, processes=processes))
        yield f"Embedding on {where}", opened
