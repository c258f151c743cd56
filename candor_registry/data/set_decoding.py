"""Find the one decoding that gives every test set's pixels, since a logged model has only one."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from candor_registry.data.dataset import Dataset
from candor_registry.data.images.data_set_scale import settled_decoding
from candor_registry.data.images.image_files import ImageFile
from candor_registry.data.images.pixels import AS_STORED, EIGHT_BITS
from candor_registry.data.settings import DataSettings
from candor_registry.errors import DataError, bulleted


def _is_plain(file: ImageFile) -> bool:
    """Return whether it is one 8-bit picture and no DICOM, so that no setting changes it."""
    is_8_bits = file.facts is not None and file.facts.scale == EIGHT_BITS
    return is_8_bits and file.pixel_digest is None and file.parts == (file,)


def _needs(parts: Mapping[str, Dataset]) -> dict[str, dict[str, Any]]:
    """Return the settings that each set's images need. A set that takes any is left out."""
    needs = {}
    for name, part in parts.items():
        files = part.files or []
        decoding = settled_decoding(files, part.settings.decoding)
        if decoding != AS_STORED or not all(map(_is_plain, files)):
            needs[name] = {
                key: value
                for key, value in asdict(decoding).items()
                if key in DataSettings.model_fields and value != getattr(AS_STORED, key)
            }
    return needs


def shared_decoding(parts: Mapping[str, Dataset]) -> dict[str, Any] | None:
    """Return the keys of ``data`` that decode every set as it is scored, or None if none do."""
    first, *others = [*_needs(parts).values()] or [{}]
    return first if all(each == first for each in others) else None


def check_one_decoding(parts: Mapping[str, Dataset], model: str) -> None:
    """Refuse test sets for which a version would pass on pixels that it never gets in use."""
    if shared_decoding(parts) is not None:
        return
    listed = [
        f"{name}: " + (", ".join(f"{k} {v}" for k, v in need.items()) or "as its files state")
        for name, need in _needs(parts).items()
    ]
    heading = f"A version of {model} decodes all images in one way, but the test sets need several:"
    raise DataError(
        f"{bulleted(heading, listed)}\nGive them the same settings, or save the images in the "
        "same units. To score each set in its own way, run without a model."
    )
