"""Read the frames of an MP4 or AVI clip with PyAV."""

import io
from collections.abc import Iterator
from typing import Any

from candor_registry.data.images.pixels import Decoding, Picture, UndecodableError, check_size
from candor_registry.data.images.scaling import with_square_pixels
from candor_registry.data.images.signatures import clip_format
from candor_registry.data.images.volumes.volume import FRAMES, Volume, evenly_spaced
from candor_registry.errors import DataError, pluralise


def clip_volume(content: bytes, decoding: Decoding) -> Volume:
    """Open a clip. Its frames are counted without decoding, and only the chosen ones are kept."""
    with _opened(content) as container:
        if not container.streams.video:
            raise UndecodableError("has no video stream")
        stream = container.streams.video[0]
        check_size(stream.width, stream.height)
        packets = [(p.is_corrupt, p.is_discard) for p in container.demux(stream) if p.size]
        shown = sum(not is_trimmed for _, is_trimmed in packets)
        is_short = len(packets) < stream.frames
        if not shown or is_short or any(is_cut for is_cut, _ in packets):
            raise UndecodableError(f"is cut off, after {pluralise(len(packets), 'frame')}")
    return Volume(FRAMES, _pictures(content, shown, decoding))


def _opened(content: bytes) -> Any:
    try:
        import av
    except ImportError as error:
        # Not an `UndecodableError`, or `skip: bad_image` would drop every clip.
        raise DataError(
            "Reading clips needs PyAV. Install it with `pip install 'candor-registry[video]'`."
        ) from error
    # With the format named, FFmpeg cannot take the file for a playlist of other files.
    return av.open(io.BytesIO(content), format=clip_format(content), metadata_errors="ignore")


def _pictures(content: bytes, total: int, decoding: Decoding) -> Iterator[Picture]:
    chosen, count = set(evenly_spaced(total, decoding.slices)), 0
    with _opened(content) as container:
        stream = container.streams.video[0]
        stream.codec_context.options = {"err_detect": "explode"}  # or damage is painted over
        stream.codec_context.thread_count = 1
        for count, frame in enumerate(container.decode(stream), 1):
            if frame.is_corrupt:
                raise UndecodableError(f"is damaged at frame {count:,}")
            if count - 1 in chosen:
                image = with_square_pixels(frame.to_image(), 1 / (stream.sample_aspect_ratio or 1))
                yield Picture(image.rotate(frame.rotation, expand=True))
    if count != total:
        raise UndecodableError(f"is damaged ({count:,} of its {total:,} frames can be decoded)")
