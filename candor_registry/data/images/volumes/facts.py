"""Sum up what decoding shows of a volume's slices, as if they were one image."""

import hashlib

from candor_registry.data.images.pixel_facts import (
    SHARES,
    PixelFacts,
    VolumeFacts,
    has_few_greys,
    is_flat,
    usual_range,
    whole_digests,
)
from candor_registry.data.images.pixels import UNSTATED
from candor_registry.data.images.volumes.volume import Volume


def examine_volume(volume: Volume) -> PixelFacts:
    """Decode the chosen slices, one at a time, and return the facts of all together."""
    digests, scales, ranges, transforms = [], [], [], set()
    lost_contrast, has_contrast = False, False
    for picture in volume.pictures:
        digests.append(whole_digests(picture))
        scales.append(picture.scale)
        transforms.add(picture.transform)
        # An empty slice at either end is usual, so one slice with contrast is enough.
        has_contrast = has_contrast or not has_few_greys(picture)
        flat = not has_contrast and is_flat(picture)
        lost_contrast |= flat
        if flat or picture.scale.source in UNSTATED:
            ranges.append(usual_range(picture))
    by_kind = zip(*digests, strict=False)  # an 8-bit page has no digest of stored values
    joined = [hashlib.sha256(" ".join(each).encode()).hexdigest()[:32] for each in by_kind]
    scale = max(scales, key=lambda s: (s.source in UNSTATED, s.source == "none", s.white or 0))
    flat, usual = lost_contrast and not has_contrast, None
    if flat or scale.source in UNSTATED:
        usual = min(low for low, _ in ranges), max(high for _, high in ranges)
    return PixelFacts(
        [joined] * len(SHARES),
        scale,
        min(transforms),
        flat,
        usual,
        False,
        VolumeFacts(volume.kind, len(digests), volume.first_file, sorted(volume.left_out.items())),
    )
