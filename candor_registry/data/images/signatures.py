"""Tell NIfTI files, clips and whole slides from other files."""

import zlib

VOLUME_SUFFIXES = (".nii", ".nii.gz", ".mp4", ".m4v", ".mov", ".avi")
SLIDE_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".isyntax")

TILE_IT = "tile it with TRIDENT or CLAM, and score their feature files, or the tiles with data.case"
WHOLE_SLIDE = f"is a whole slide ({TILE_IT})"
SET_SLICES = "set data.slices to a number, or to `all`"

GZIP = b"\x1f\x8b"
_STILL_BRANDS = (b"avif", b"heic", b"heix", b"mif1")


def is_nifti(content: bytes) -> bool:
    if content.startswith(GZIP):
        try:
            content = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(content[: 1 << 17], 348)
        except zlib.error:
            return False
    return content[344:348] == b"n+1\0" or content[4:8] == b"n+2\0"


def clip_format(content: bytes) -> str | None:
    """Return FFmpeg's name for a clip's container, or None if the file is no clip."""
    if content[4:8] == b"ftyp" and content[8:12] not in _STILL_BRANDS:
        return "mp4"
    return "avi" if content[:4] + content[8:12] == b"RIFFAVI " else None
