"""The metric's float32 pass in torch, on every GPU that is given."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import torch

from candor_registry._utils.devices import AdaptiveBatchSize, full_precision, to_device
from candor_registry.errors import CandorError
from candor_registry.metric.backends import counts
from candor_registry.metric.distances import DistanceSpace, rounding
from candor_registry.metric.label_banks import UNKNOWN, LabelBanks

BLOCK_ENTRIES = 1 << 28
_CHECKED_IMAGES = 256


def torch_pass(devices: Sequence[torch.device]) -> counts.Float32Pass:
    """Return a float32 pass that splits each site's queries among these devices."""

    def run(space: DistanceSpace, banks: LabelBanks, finish: counts.OnCounts) -> None:
        stopped = Event()

        def score_share(device: torch.device, queries: list[int]) -> None:
            site = _Site(space, banks, device)
            site.check_precision(space)
            blocks = AdaptiveBatchSize(max(1, BLOCK_ENTRIES // len(space)), f"Scoring on {device}")
            for found in blocks.map(site.count, queries):
                if stopped.is_set():
                    return
                finish(found)

        shares = [share.tolist() for share in np.array_split(np.arange(len(space)), len(devices))]
        with full_precision(), ThreadPoolExecutor(len(devices)) as pool:
            try:
                list(pool.map(score_share, devices, shares))
            finally:
                stopped.set()

    return run


class _Site:
    def __init__(self, space: DistanceSpace, banks: LabelBanks, device: torch.device) -> None:
        def on_device(array: np.ndarray) -> torch.Tensor:
            return to_device(torch.from_numpy(array), device)

        self._error = space.float32_error
        self._points = on_device(space.points32)
        self._norms = on_device(space.norms.astype(np.float32))
        self._patients = on_device(banks.patients)
        self._known = on_device(banks.labels != UNKNOWN)
        self._small_label = on_device(banks.small_label)
        self._share = on_device((banks.small_size / banks.large_size).astype(np.float32))
        # Per finding, the images of each label that is the small side for some query.
        self._small_banks = [
            {y: on_device(np.flatnonzero(labels == y)) for y in (0, 1) if y in small}
            for labels, small in zip(banks.labels, banks.small_label, strict=True)
        ]

    def check_precision(self, space: DistanceSpace) -> None:
        """Refuse a device whose driver forces TF32 on torch, since that misorders neighbours."""
        few = slice(_CHECKED_IMAGES)
        points, norms = space.points32[few].astype(np.float64), space.norms[few]
        expected = norms - 2 * points @ points.T
        found = torch.addmm(self._norms[few], self._points[few], self._points[few].T, alpha=-2)
        allowed = rounding(norms[:, None], expected + norms[:, None], self._error)
        if not (np.abs(found.cpu().numpy() - expected) <= 2 * allowed).all():
            raise CandorError(
                f"{found.device} multiplies in less than float32, so scores on it would be wrong. "
                "Unset NVIDIA_TF32_OVERRIDE, or use --device cpu."
            )

    def count(self, queries: Sequence[int]) -> counts.NeighbourCounts:
        """Count the neighbours of a block of consecutive queries."""
        rows = slice(queries[0], queries[-1] + 1)
        # The query's own norm would shift all alike.
        distances = torch.addmm(self._norms, self._points[rows], self._points.T, alpha=-2)
        distances.masked_fill_(self._patients[rows, None] == self._patients, torch.inf)
        allowance = counts.MAX_CLOSE + counts.CLOSE_PER_CELL * len(self._known)
        unresolved = torch.zeros(len(queries), dtype=torch.bool, device=distances.device)
        close_count = torch.zeros_like(unresolved, dtype=torch.long)
        nearer, close = [], []
        for finding, known in enumerate(self._known):
            low, high = self._around_nearest(distances, rows, finding)
            below = (distances < low[:, None]) & known
            within = (distances <= high[:, None]) & known & ~below
            nearer.append(below.sum(dim=1))
            size = within.sum(dim=1)
            exponent = nearer[-1] * self._share[finding, rows]
            matters = (size > 1) & (exponent <= counts.NEGLIGIBLE_EXPONENT)
            close_count += size * matters
            unresolved |= matters & ((size > counts.MAX_CLOSE) | (close_count > allowance))
            pairs = (within & (matters & ~unresolved)[:, None]).nonzero()
            close.append(torch.nn.functional.pad(pairs, (1, 0), value=finding))
        found = (torch.stack(nearer), torch.cat(close), unresolved)
        return counts.NeighbourCounts(np.asarray(queries), *(each.cpu().numpy() for each in found))

    def _around_nearest(
        self, distances: torch.Tensor, rows: slice, finding: int
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the span too close to the small side's nearest to order. NaN if unlabelled."""
        norms = self._norms[rows]
        nearest = torch.full_like(norms, torch.nan)
        for label, images in self._small_banks[finding].items():
            least = distances.index_select(1, images).amin(dim=1)
            nearest = torch.where(self._small_label[finding, rows] == label, least, nearest)
        tolerance = rounding(norms, nearest + norms, self._error)
        return nearest - tolerance, nearest + tolerance
