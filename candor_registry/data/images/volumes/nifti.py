"""Read a NIfTI-1 or NIfTI-2 file, plain or gzipped."""

import gzip
import io
import logging
import math
from typing import Any

import numpy as np
from nibabel import Nifti1Header, Nifti2Header

from candor_registry.data.images.pixels import Decoding, UndecodableError, check_size
from candor_registry.data.images.signatures import GZIP
from candor_registry.data.images.volumes.axial import Scan, Voxels, axial_volume
from candor_registry.data.images.volumes.volume import NIFTI, Volume, check_voxels

_RAS_TO_LPS = np.array([-1, -1, 1])
_QUIET = logging.Logger("nifti", logging.CRITICAL)  # nibabel would print each repair of a header


def nifti_volume(content: bytes, decoding: Decoding) -> Volume:
    """Open a NIfTI file. Its size is checked before anything is inflated."""
    stream: Any = io.BytesIO(content)
    stream = gzip.GzipFile(fileobj=stream) if content.startswith(GZIP) else stream
    start = stream.read(Nifti2Header.sizeof_hdr)
    version: Any = Nifti2Header if start[4:7] == b"n+2" else Nifti1Header
    header = version(start[: version.sizeof_hdr], check=False)
    header.check_fix(logger=_QUIET)
    shape, dtype = (*header.get_data_shape(), 1, 1), header.get_data_dtype()
    if math.prod(shape[3:]) > 1:
        raise UndecodableError(
            f"is a NIfTI of {math.prod(shape[3:]):,} volumes, such as times or channels "
            "(save the one to score as a 3D file)"
        )
    if dtype.kind not in "iuf":
        raise UndecodableError("is a NIfTI of colours or complex numbers, which is not supported")
    if min(shape) < 1:
        raise UndecodableError("is damaged (its header gives it no voxels)")
    check_voxels(math.prod(shape))
    check_size(*sorted(shape[:3])[1:])
    stream.seek(max(header.get_data_offset(), version.single_vox_offset))
    size = math.prod(shape) * dtype.itemsize
    if len(data := stream.read(size)) < size:
        raise UndecodableError("is cut off")
    stream.read(1)  # at its end, gzip checks the sum
    stored = np.frombuffer(data, dtype).reshape(shape[2::-1])
    steps = header.get_best_affine()[:3, :3].T[::-1] * _RAS_TO_LPS
    if 1 in stored.shape:  # a single plane, whichever axis it lacks
        order = np.argsort(stored.shape, kind="stable")
        stored, steps = stored.transpose(order), steps[order]
    slope, intercept = header.get_slope_inter()

    def read(planes: list[int]) -> Voxels:
        voxels = np.empty((len(planes), *stored.shape[1:]), np.float32)
        for place, plane in enumerate(planes):
            voxels[place] = stored[plane] * float(slope or 1) + float(intercept or 0)
        return voxels

    return axial_volume(Scan(NIFTI, read, np.arange(len(stored)), steps), decoding)
