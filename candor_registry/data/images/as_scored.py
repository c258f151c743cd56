"""Decode a local file or series for a logged model, as it would have been scored."""

from pathlib import Path

from PIL import Image

from candor_registry.data.images.content import read_content
from candor_registry.data.images.decoding import decode_picture
from candor_registry.data.images.image_files import LOCAL_FILES, explained, load_image
from candor_registry.data.images.pixels import UNSTATED, Decoding, Picture, UndecodableError
from candor_registry.data.images.volumes.reading import open_volume
from candor_registry.errors import DataError


def load_as_scored(path: Path, decoding: Decoding) -> Image.Image:
    """Decode a flat image. It is never left to set its own scale."""
    if decoding.first_release:
        return load_image(path, decoding)
    try:
        picture = decode_picture(read_content(LOCAL_FILES, path), decoding)
    except UndecodableError as error:
        raise _refusal(path, error) from error
    return _shown(picture, path).convert("RGB")


def slices_as_scored(path: Path, decoding: Decoding) -> list[Image.Image]:
    """Decode the slices of a volume or clip. There are none if it is a flat image."""
    try:
        with open_volume(LOCAL_FILES, path, decoding) as volume:
            return [_shown(picture, path) for picture in volume.pictures] if volume else []
    except UndecodableError as error:
        raise _refusal(path, error) from error


def _refusal(path: Path, error: UndecodableError) -> DataError:
    why = explained(error, path)
    fix = " A model keeps the settings that it was scored with, so evaluate the encoder again."
    return DataError(f"Image {path} {why}.{fix if 'set data.' in why else ''}")


def _shown(picture: Picture, path: Path) -> Image.Image:
    if picture.scale.source in UNSTATED:
        raise DataError(
            f"Image {path} does not state its scale, and this model was scored without one that "
            "fits it. Evaluate the encoder on such images, with data.bits or data.window."
        )
    return picture.image
