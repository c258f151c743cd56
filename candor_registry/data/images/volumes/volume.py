"""What the readers of volumes and clips return, and the choice of their slices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candor_registry.data.images.pixels import Picture, Slices, UndecodableError

CT, MR, PET, NIFTI, FRAMES = "CT", "MR", "PT", "NIfTI", "frames"
"""The kinds of volume. The first three are DICOM's names, and a NIfTI does not say which it is."""
MOST_VOXELS = 512 * 512 * 2048


@dataclass(frozen=True)
class Volume:
    """A volume or clip that has been opened. Its chosen slices are decoded as they are taken."""

    kind: str
    pictures: Iterable[Picture]  # can be gone through once
    content_digest: str = ""
    pixel_digest: str = ""  # of a DICOM's pixel data alone
    first_file: int | None = None  # of a series; files go by their place in the folder's listing
    left_out: Mapping[int, str] = field(default_factory=dict)  # why each other file is not used


def evenly_spaced(total: int, wanted: Slices | None) -> list[int]:
    """Return the middle slice of each of ``wanted`` equal parts, or all if there are no more."""
    if not isinstance(wanted, int) or wanted >= total:
        return list(range(total))
    return [(2 * part + 1) * total // (2 * wanted) for part in range(wanted)]


def nearest_to_even_steps(positions: NDArray[Any], count: int) -> list[int]:
    """Return the slice nearest to the middle of each of ``count`` parts of equal length."""
    start = positions[0] - (positions[1] - positions[0]) / 2
    end = positions[-1] + (positions[-1] - positions[-2]) / 2
    middles = start + (np.arange(count) + 0.5) * (end - start) / count
    borders = (positions[1:] + positions[:-1]) / 2
    # Rounded, so that a tie falls the same way on every machine.
    return [int(each) for each in np.searchsorted(borders.round(4), middles.round(4), "right")]


def check_voxels(count: int) -> None:
    if count > MOST_VOXELS:
        raise UndecodableError(f"has over {MOST_VOXELS:,} voxels, the limit")
