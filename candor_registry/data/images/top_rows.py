"""Shorten a PNG or JPEG to its top rows, so that decoding it takes a fraction of the time.

Both formats store rows from the top, and their decoders stop at the height that the header states.
"""

import math
import zlib

_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_INTERLACE = slice(28, 29)
_JPEG_FRAME_MARKERS = (0xC0, 0xC1, 0xC2)
_JPEG_MARGIN = 16  # a row's colour is interpolated from the rows below it


def rows_in(height: int, share: float) -> int:
    return math.ceil(height * share)


def shortened(content: bytes, share: float) -> tuple[bytes, int] | None:
    """Return a file with at least this share of the rows, and the full height. None if it can't."""
    if content.startswith(_PNG) and content[_PNG_INTERLACE] == b"\0":
        height = int.from_bytes(content[20:24], "big")
        header = content[12:20] + rows_in(height, share).to_bytes(4, "big") + content[24:29]
        return content[:12] + header + zlib.crc32(header).to_bytes(4, "big") + content[33:], height
    place = 2 if content.startswith(b"\xff\xd8") else len(content)
    while place + 9 < len(content) and content[place] == 0xFF:
        if content[place + 1] in _JPEG_FRAME_MARKERS:
            height = int.from_bytes(content[place + 5 : place + 7], "big")
            if (rows := rows_in(height, share) + _JPEG_MARGIN) >= height:
                return None
            return content[: place + 5] + rows.to_bytes(2, "big") + content[place + 7 :], height
        place += 2 + int.from_bytes(content[place + 2 : place + 4], "big")
    return None
