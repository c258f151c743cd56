"""Recognise an encoder's weights, whatever files they were saved in. No code of the model runs.

The digest covers the set of the tensors' bytes, and not their names, shapes or order. It is stored
in records and in the keys of facts, so its recipe never changes.
"""

import hashlib
import json
import mmap
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from candor_registry._utils.cache_files import atomic_write, cache_folder
from candor_registry._utils.digests import digest_of, file_digest
from candor_registry.encoders.source import EncoderSource

if TYPE_CHECKING:
    import torch

# Where `torch.save` and `torch.export.save` put each tensor's bytes in their zip archives.
_TENSOR_IN_ARCHIVE = re.compile(r".*/data/(\d+|weights/weight_\d+|constants/tensor_\d+)")
_CACHE_FORMAT = 1
_EMPTY = hashlib.sha256().hexdigest()


def saved_weights_digest(source: EncoderSource) -> str:
    """Return the digest of a saved encoder's weights, or its revision if they cannot be found."""
    key = digest_of([_CACHE_FORMAT, source.copy_digest or source.revision, source.files])[:32]
    cached = cache_folder() / "weights" / f"{key}.txt"
    with suppress(OSError, UnicodeError):
        if re.fullmatch("[0-9a-f]{32}", known := cached.read_text(encoding="ascii")):
            return known
    tensors = [digest for file in _weights_files(source) for digest in _tensors_in(file)]
    if not tensors:
        return source.revision
    source.check_unchanged()
    digest = _combined(tensors)
    with suppress(OSError):  # the embeddings' cache warns of a folder that cannot be written
        atomic_write(cached, digest.encode())
    return digest


def module_weights_digest(module: "torch.nn.Module") -> str:
    """Return the digest that the module's weights have once they are saved."""
    import torch

    tensors = (each for each in module.state_dict().values() if isinstance(each, torch.Tensor))
    flat = (each.detach().cpu().contiguous().reshape(-1).view(torch.uint8) for each in tensors)
    return _combined(hashlib.sha256(each.numpy().data).hexdigest() for each in flat)


def _combined(tensors: Iterable[str]) -> str:
    # A set, since one format stores tied weights once and another twice.
    return digest_of(sorted(set(tensors) - {_EMPTY}))[:32]


def _weights_files(source: EncoderSource) -> list[Path]:
    """Return the files with weights. A pyfunc model has none: its code may read any file."""
    if pattern := source.backend.saved_weights:
        return sorted(source.folder.glob(pattern))
    return [source.folder / name for name in source.files if not name.endswith((".json", ".py"))]


def _tensors_in(file: Path) -> list[str]:
    """Return the digest of each tensor, or of the whole file if it is in no known format."""
    read = _safetensors if file.suffix == ".safetensors" else _archived_tensors
    try:
        return list(read(file)) or [file_digest(file)]
    except (ValueError, KeyError, TypeError, AttributeError, zipfile.BadZipFile):
        return [file_digest(file)]  # if it is damaged, loading it says so


def _safetensors(file: Path) -> Iterator[str]:
    """Read the format's header here: the library would need torch for types such as bfloat16."""
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as raw:
        start = 8 + int.from_bytes(raw[:8], "little")
        for name, tensor in json.loads(raw[8:start]).items():
            if name != "__metadata__":
                begin, end = tensor["data_offsets"]
                yield hashlib.sha256(raw[start + begin : start + end]).hexdigest()


def _archived_tensors(file: Path) -> Iterator[str]:
    with zipfile.ZipFile(file) as archive:
        for name in filter(_TENSOR_IN_ARCHIVE.fullmatch, archive.namelist()):
            yield hashlib.sha256(archive.read(name)).hexdigest()
