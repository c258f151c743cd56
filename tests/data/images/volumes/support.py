import gzip
import io
from pathlib import Path

import nibabel
import numpy as np
from pydicom import uid

from candor_registry._utils.progress import no_progress
from candor_registry.data.images.image_files import READABLE
from candor_registry.data.images.inspection import inspect_images
from candor_registry.data.images.pixels import Decoding
from tests.data.images.support import noise
from tests.data.support import as_bytes, dicom

BYTE = (0, 255)
"""The window under which a voxel's value is its grey."""
LPS = np.diag([-1.0, -1, 1, 1])


def body(seed=0, shape=(6, 5, 4)):
    """Voxels as they are shown: from the feet, the front and the patient's right."""
    return noise(seed, 256, np.int16, shape)


def nifti(voxels, affine=LPS, name="scan.nii", kind=nibabel.Nifti1Image):
    content = kind(voxels.T, affine).to_bytes()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return name


def plane(pixels, position, orientation=(1, 0, 0, 0, 1, 0), **headers):
    place = {"ImagePositionPatient": list(position), "ImageOrientationPatient": list(orientation)}
    usual = {"Modality": "CT", "SeriesInstanceUID": "1.2", "SOPClassUID": uid.CTImageStorage}
    return dicom(pixels, **{**place, **usual, **headers})


def axial(voxels, heights=None, **headers):
    heights = range(len(voxels)) if heights is None else heights
    return [plane(each, (0, 0, z), **headers) for each, z in zip(voxels, heights, strict=True)]


def series(datasets, name="series", seed=0):
    """Write the files under names that are in no useful order."""
    Path(name).mkdir()
    numbers = np.random.default_rng(seed).permutation(len(datasets))
    for number, dataset in zip(numbers, datasets, strict=True):
        Path(name, f"IM{number}").write_bytes(as_bytes(dataset))
    return name


def clip(greys, name="clip.mp4", codec="mpeg4", rotation=0, **options):
    """Write a clip whose frames have these greys, with a white left edge."""
    import av

    with av.open(name, "w", options=options) as container:
        stream = container.add_stream(codec, rate=10)
        stream.width, stream.height = 48, 32
        if rotation:
            stream.set_display_rotation(rotation)
        for grey in greys:
            pixels = np.full((32, 48, 3), grey, np.uint8)
            pixels[:, :8] = 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return name


def tiff(pages, name="stack.tif", **options):
    from PIL import Image

    first, *others = map(Image.fromarray, pages)
    content = io.BytesIO()
    first.save(content, "TIFF", save_all=True, append_images=others, **options)
    Path(name).write_bytes(content.getvalue())
    return name


def inspect(name, slices="all", folder=Path(), **settings):
    decoding = Decoding(slices=slices, **settings)
    return inspect_images(
        [name], folder, no_progress, decode=True, decoding=decoding, headers=["PatientID"]
    )[0]


def shown(name, slices="all", **settings):
    file = inspect(name, slices, **settings)
    assert file.state == READABLE
    return np.stack([np.asarray(part.load()) for part in file.parts])
