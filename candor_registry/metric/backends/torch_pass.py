"""The metric's float32 pass in torch, on every GPU that is given."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import torch

from candor_registry._utils.devices import AdaptiveBatchSize, full_precision
from candor_registry.metric.backends.counts import Float32Pass, OnCounts
from candor_registry.metric.backends.torch_kernel import DeviceSite
from candor_registry.metric.distances import DistanceSpace
from candor_registry.metric.label_banks import LabelBanks

BLOCK_ENTRIES = 1 << 28
_MOST_QUERIES = {"cuda": 4096, "cpu": 512}  # on a CPU, fewer slow the product down


def torch_pass(devices: Sequence[torch.device]) -> Float32Pass:
    """Return a float32 pass that splits each site's queries among these devices."""

    def run(space: DistanceSpace, banks: LabelBanks, finish: OnCounts) -> None:
        stopped = Event()

        def score_share(device: torch.device, queries: list[int]) -> None:
            site = DeviceSite(space, banks, device)
            site.check_precision(space)
            size = min(max(1, BLOCK_ENTRIES // len(space)), _MOST_QUERIES[device.type])
            blocks = AdaptiveBatchSize(size, f"Scoring on {device}")
            # The host settles one block's close calls while the device counts the next.
            with ThreadPoolExecutor(1) as host:
                settling = host.submit(lambda: None)
                for found in blocks.map(site.count, queries):
                    settling.result()
                    if stopped.is_set():
                        return
                    settling = host.submit(finish, found)
                settling.result()

        shares = [share.tolist() for share in np.array_split(np.arange(len(space)), len(devices))]
        with full_precision(), ThreadPoolExecutor(len(devices)) as pool:
            try:
                list(pool.map(score_share, devices, shares))
            finally:
                stopped.set()

    return run


def cuda_pass(name: str) -> Float32Pass | None:
    """Return the pass on one GPU, as in "cuda:1", or else on all. None if there is no such GPU."""
    present = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    chosen = [each for each in present if ":" not in name or str(each) == name]
    return torch_pass(chosen) if chosen and torch.cuda.is_available() else None
