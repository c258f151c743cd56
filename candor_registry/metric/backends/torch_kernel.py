"""The counting behind the float32 product, in torch that runs on any device.

A block of distances is laid out as images by queries, so that a finding's small side is a set of
whole rows. Few images are nearer than the small side's nearest. One comparison puts those on a
shortlist for all findings, and the counting is done there. A finding that the encoder separates
well would make the shortlist long, so it is counted on the whole block instead.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from candor_registry.errors import CandorError
from candor_registry.metric.backends import counts
from candor_registry.metric.distances import DistanceSpace, rounding
from candor_registry.metric.label_banks import UNKNOWN, LabelBanks

SHORT_SHARE = 1 / 64
"""A finding that would put more of a block on the shortlist is counted on the whole block."""
LONGEST_SHARE = 1 / 4
"""The shortlist never holds more of a block. The queries that would exceed it go to float64."""
_SAMPLED_IMAGES = 128
_CHECKED_IMAGES = 256
_ROWS_PER_SUM = 128  # so that a byte holds their count
_COLUMN_MULTIPLE = 8  # aligned rows take the fast kernels
_FAR = 1e30


class _Shortlist(NamedTuple):
    """Entries of a block: for each its image, its query's place in the block, and its distance."""

    images: Tensor
    places: Tensor
    distances: Tensor


class DeviceSite:
    """One site's points and labels on a device, with each patient's images side by side."""

    def __init__(self, space: DistanceSpace, banks: LabelBanks, device: torch.device) -> None:
        def on_device(array: np.ndarray) -> Tensor:
            return torch.from_numpy(np.ascontiguousarray(array)).to(device)

        self._order = order = np.argsort(banks.patients, kind="stable")
        self._error, self._host_patients = space.float32_error, banks.patients[order]
        size, self._width = space.points32.shape
        rows, columns = _round_up(size, _ROWS_PER_SUM), _round_up(self._width + 1, _COLUMN_MULTIPLE)
        # The norms ride in the product as one more column. The rows of padding lie far away.
        self._points = torch.zeros((rows, columns), dtype=torch.float32, device=device)
        self._points[on_device(np.argsort(order)), : self._width] = on_device(space.points32)
        self._norms = self._points[:, self._width]
        self._norms[:size], self._norms[size:] = on_device(space.norms[order]), _FAR
        self._block = self._points.new_empty(0)
        self._patients = on_device(self._host_patients)
        labels, small_label = banks.labels[:, order], banks.small_label[:, order]
        self._known = on_device(np.pad(labels.T != UNKNOWN, ((0, rows - size), (0, 0))))
        self._small_label = on_device(small_label)
        self._share = on_device((banks.small_size / banks.large_size).T[order].astype(np.float32))
        self._sample = on_device(np.linspace(0, size - 1, _SAMPLED_IMAGES).astype(np.intp))
        # Per finding, the images of each label that is the small side for some query.
        self._small_sides = [
            {y: on_device(np.flatnonzero(each == y)) for y in (0, 1) if y in small}
            for each, small in zip(labels, small_label, strict=True)
        ]

    def _product(self, images: slice, queries: slice) -> Tensor:
        """Return squared distances less each query's own norm, which would shift all alike.

        The next call overwrites them: on a CPU, fresh memory for each block costs page faults.
        """
        points, factors = self._points[images], -2 * self._points[queries]
        factors[:, self._width] = 1
        if self._block.shape != (len(points), len(factors)):
            self._block = points.new_empty(0)  # frees the old block before the new one is made
        return torch.mm(points, factors.T, out=self._block)

    def check_precision(self, space: DistanceSpace) -> None:
        """Refuse a device whose driver forces TF32 on torch, since that misorders neighbours."""
        few = slice(min(_CHECKED_IMAGES, len(space)))
        points = space.points32[self._order[few]].astype(np.float64)
        norms = space.norms[self._order[few]]
        expected, found = norms[:, None] - 2 * points @ points.T, self._product(few, few)
        allowed = rounding(norms, expected + norms, self._error)
        if not (np.abs(found.cpu().numpy() - expected) <= 2 * allowed).all():
            raise CandorError(
                f"{found.device} multiplies in less than float32, so scores on it would be wrong. "
                "Unset NVIDIA_TF32_OVERRIDE, or use --device cpu."
            )

    def count(self, places: Sequence[int]) -> counts.NeighbourCounts:
        """Count the neighbours of a block of queries that are consecutive in patients' order."""
        queries = slice(places[0], places[-1] + 1)
        distances = self._product(slice(None), queries)
        self._mask_own_patients(distances, queries)
        low, high = self._around_nearest(distances, queries)
        long = self._long_findings(distances, high)
        reach = high.clone()
        reach[:, long] = -torch.inf
        listed = distances <= reach.amax(dim=1)
        whole = [self._count_whole(distances, low, high, finding, listed) for finding in long]
        unresolved = _drop_longest(listed)
        images, columns = listed.nonzero(as_tuple=True)
        shortlist = _Shortlist(images, columns, distances[images, columns])
        # A part's cells take about as much memory as the block.
        length = max(1, distances.numel() // (4 * low.shape[1]))
        parts = [_Shortlist(*p) for p in zip(*(t.split(length) for t in shortlist), strict=True)]
        nearer, close = self._count_listed(parts, low, high)
        for finding, count in zip(long, whole, strict=True):
            nearer[:, finding] = count
        matters = (close > 1) & (nearer * self._share[queries] <= counts.NEGLIGIBLE_EXPONENT)
        close *= matters
        allowance = counts.MAX_CLOSE + counts.CLOSE_PER_CELL * low.shape[1]
        unresolved |= (close.amax(dim=1) > counts.MAX_CLOSE) | (close.sum(dim=1) > allowance)
        high.masked_fill_(~matters | unresolved[:, None], -torch.inf)
        calls = torch.cat([self._close_calls(part, low, high) for part in parts]).cpu().numpy()
        calls[:, 2] = self._order[calls[:, 2]]
        return counts.NeighbourCounts(
            self._order[queries], nearer.T.long().cpu().numpy(), calls, unresolved.cpu().numpy()
        )

    def _mask_own_patients(self, distances: Tensor, queries: slice) -> None:
        """Move each query's own patient out of reach. Only a narrow band of rows can hold it."""
        first, last = self._host_patients[[queries.start, queries.stop - 1]]
        band = slice(*np.searchsorted(self._host_patients, [first, last + 1]).tolist())
        distances[band].masked_fill_(self._patients[band, None] == self._patients[queries], _FAR)

    def _around_nearest(self, distances: Tensor, queries: slice) -> tuple[Tensor, Tensor]:
        """Return the span of distances that float32 cannot tell from the small side's nearest.

        Both ends have shape (queries, findings), and are -inf where the query has no label.
        """
        small_label = self._small_label[:, queries]
        by_label = distances.new_zeros((2, *small_label.shape))
        for finding, sides in enumerate(self._small_sides):
            for label, images in sides.items():
                torch.amin(distances.index_select(0, images), dim=0, out=by_label[label, finding])
        nearest, norms = (
            torch.where(small_label == 1, by_label[1], by_label[0]),
            self._norms[queries],
        )
        tolerance = rounding(norms, nearest + norms, self._error)
        nearest.masked_fill_(small_label == UNKNOWN, -torch.inf)
        return (nearest - tolerance).T.contiguous(), (nearest + tolerance).T.contiguous()

    def _long_findings(self, distances: Tensor, high: Tensor) -> list[int]:
        """Return the findings that would make the shortlist long, going by a sample of images."""
        sample = distances[self._sample].T.sort(dim=1).values.contiguous()
        shares = torch.searchsorted(sample, high) / _SAMPLED_IMAGES
        order = shares.mean(dim=0).argsort()
        together = shares[:, order].cummax(dim=1).values.mean(dim=0)
        long: list[int] = order[together > SHORT_SHARE].tolist()
        return long

    def _count_whole(
        self, distances: Tensor, low: Tensor, high: Tensor, finding: int, listed: Tensor
    ) -> Tensor:
        """Count one finding's nearer images on the whole block, and list only its close calls."""
        nearer = distances < low[:, finding].contiguous()
        listed |= (distances <= high[:, finding].contiguous()).bitwise_xor_(nearer)
        known = self._known[:, finding, None].view(torch.uint8)
        return _column_sums(nearer.view(torch.uint8).bitwise_and_(known))

    def _count_listed(
        self, parts: Sequence[_Shortlist], low: Tensor, high: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Count the listed images below each span, and those within it."""
        below, up_to = torch.zeros((2, *low.shape), dtype=torch.int32, device=low.device)
        for images, places, distances in parts:
            known = self._known.index_select(0, images)
            is_below = distances[:, None] < low.index_select(0, places)
            is_up_to = distances[:, None] <= high.index_select(0, places)
            below.index_add_(0, places, (is_below & known).int())
            up_to.index_add_(0, places, (is_up_to & known).int())
        return below, up_to - below

    def _close_calls(self, part: _Shortlist, low: Tensor, high: Tensor) -> Tensor:
        """Return rows of (finding, query's place, image) for the listed images within a span."""
        images, places, distances = part
        within = distances[:, None] >= low.index_select(0, places)
        within &= distances[:, None] <= high.index_select(0, places)
        entries, findings = (within & self._known.index_select(0, images)).nonzero(as_tuple=True)
        return torch.stack([findings, places[entries], images[entries]], dim=1)


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _column_sums(flags: Tensor) -> Tensor:
    """Count each column's flags. A plain sum would first widen every one to 8 bytes."""
    grouped = flags.view(torch.uint8).view(-1, _ROWS_PER_SUM, flags.shape[1])
    return grouped.sum(dim=1, dtype=torch.uint8).sum(dim=0)


def _drop_longest(listed: Tensor) -> Tensor:
    """Bound the shortlist, which tight clusters can fill, and return which queries left it."""
    lengths = _column_sums(listed)
    allowed = int(LONGEST_SHARE * len(listed)) + counts.MAX_CLOSE
    dropped = (lengths > allowed) & (lengths.sum() > allowed * len(lengths))
    listed.view(torch.uint8).bitwise_and_((~dropped).view(torch.uint8))
    return dropped
