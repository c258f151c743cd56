"""Turn a scan to one orientation, scale it, and cut it into axial slices."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.orientations import io_orientation
from numpy.typing import NDArray
from PIL import Image

from candor_registry.data.images.pixels import Decoding, Picture, Scale, UndecodableError
from candor_registry.data.images.scaling import apply_scale, with_square_pixels
from candor_registry.data.images.volumes.volume import (
    CT,
    MR,
    NIFTI,
    Volume,
    evenly_spaced,
    nearest_to_even_steps,
)

_PERCENTILES = (0.5, 99.5)
_BELOW_WATER = -50
"""In Hounsfield units, fat and air lie under this. A magnitude image hardly goes under zero."""
_UNEVEN = 1.05

Voxels = NDArray[np.float32]


@dataclass(frozen=True)
class Scan:
    """A stack of parallel planes that lie somewhere in the patient."""

    kind: str
    read: Callable[[list[int]], Voxels]  # these planes, after any rescale, with NaN for padding
    positions: NDArray[Any]  # of the planes, rising along their normal
    steps: NDArray[Any]
    """A row for each axis of the stack: one voxel's step to the patient's left, back and head."""
    inverse: bool = False  # whether low values are white


def axial_volume(scan: Scan, decoding: Decoding) -> Volume:
    """Return the scan's slices from feet to head, each seen from the feet with the front on top.

    Axes are only swapped and flipped, so a tilted scan is cut in its own nearest plane.
    """
    turn = _turn(scan.steps)
    planes = list(range(len(scan.positions)))
    if is_axial := turn[0, 0] == 0:
        chosen = _chosen_planes(scan.positions, int(turn[0, 1]), decoding)
    elif _is_uneven(scan.positions):  # the planes become rows or columns, of one width
        planes = nearest_to_even_steps(scan.positions, len(planes))
    if is_axial and decoding.window:  # the other planes cannot change the result
        stack, scale = scan.read(chosen), Scale("window", *decoding.window)
    else:
        stack = scan.read(planes)
        scale = _scale(stack, scan.kind, decoding)
        stack = stack[chosen] if is_axial and chosen != planes else stack
    order = np.argsort(turn[:, 0])
    sizes = np.linalg.norm(scan.steps, axis=1)[order]
    voxels = np.flip(stack, tuple(np.flatnonzero(turn[:, 1] < 0))).transpose(order)
    if not is_axial and len(planes) == 1:  # a single plane is a picture as it is
        across = int(turn[0, 0])
        voxels, sizes = np.moveaxis(voxels, across, 0)[:, ::-1], sizes[[across, 0, 3 - across]]
    kept = range(len(voxels)) if is_axial else evenly_spaced(len(voxels), decoding.slices)
    is_ct = scan.kind == NIFTI and scale.source == "none"

    def pictures() -> Iterator[Picture]:
        for place in kept:
            yield _picture(voxels[place], scale, round(sizes[1] / sizes[2], 4), scan)

    return Volume(CT if is_ct else scan.kind, pictures())


def _turn(steps: NDArray[Any]) -> NDArray[Any]:
    """Return where each axis goes, and whether it flips, to run to the head, back and left."""
    if not np.isfinite(steps).all() or np.linalg.matrix_rank(steps) < 3:
        raise UndecodableError("has no usable orientation or voxel size in its header")
    affine = np.eye(4)
    affine[:3, :3] = steps.T[::-1]
    return np.asarray(io_orientation(affine))  # type: ignore[no-untyped-call]


def _is_uneven(positions: NDArray[Any]) -> bool:
    gaps = np.diff(positions)
    return len(gaps) > 1 and bool(gaps.max() > _UNEVEN * gaps.min())


def _chosen_planes(positions: NDArray[Any], direction: int, decoding: Decoding) -> list[int]:
    """Choose among axial planes. They are counted from the feet, whichever way they are stored."""
    chosen = evenly_spaced(len(positions), decoding.slices)
    if len(chosen) < len(positions) and _is_uneven(positions):
        chosen = nearest_to_even_steps(direction * positions[::direction], len(chosen))
    return sorted(range(len(positions))[::direction][each] for each in chosen)


def _scale(voxels: Voxels, kind: str, decoding: Decoding) -> Scale:
    """Return the scale of a whole scan. A source of "none" means that it needs a window."""
    if decoding.window:
        return Scale("window", *decoding.window)
    values = voxels[np.isfinite(voxels)]
    if not values.size:
        raise UndecodableError("holds nothing but padding, or values that are not finite")
    low, high = np.percentile(values, _PERCENTILES, overwrite_input=True).tolist()
    if low == high:  # a small object on an even background
        low, high = values.min().item(), values.max().item()
    if kind not in (MR, NIFTI) or (kind == NIFTI and low < min(_BELOW_WATER, -high / 16)):
        return Scale("none", low, high)
    if decoding.bits:
        if values.max() >= 1 << decoding.bits:
            raise UndecodableError(f"has values over {decoding.bits} bits (remove data.bits)")
        return Scale("bits", 0, (1 << decoding.bits) - 1)
    return Scale("percentiles", low, high)


def _picture(values: Voxels, scale: Scale, aspect_ratio: float, scan: Scan) -> Picture:
    inside = np.isfinite(values)
    values = np.where(inside, values, np.float32(scale.black or 0))
    shown = apply_scale(values, scale)
    image = Image.fromarray((255 - shown) * inside if scan.inverse else shown)
    if scale.source == "percentiles":  # the rule is what volumes share, and not its values
        scale = Scale("percentiles")
    image = with_square_pixels(image, aspect_ratio)
    return Picture(image, scale, values, values, transform=scan.kind)
