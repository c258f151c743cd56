"""Check that a data set's images share a scale that keeps their contrast, or propose one."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from candor_registry._utils.progress import no_progress
from candor_registry.data.images.image_files import ImageFile
from candor_registry.data.images.inspection import inspect_images
from candor_registry.data.images.pixel_facts import PixelFacts
from candor_registry.data.images.pixels import UNSTATED, Decoding, Scale, Window, window_text
from candor_registry.data.images.volumes.checks import check_volumes, slice_lines
from candor_registry.errors import DataError, format_list, pluralise
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.notices import Notice

_FIRST_SAMPLE, _SECOND_SAMPLE = 40, 2000
_SIGNIFICANCE = 0.01
_SOURCES = {
    "8_bits": "as stored in 8 bits",
    "dicom_window": "each by its own DICOM window or lookup table",
    "header": "by the depth in the header",
    "bits": "by data.bits",
    "window": "by data.window",
    "percentiles": "each volume by its own percentiles 0.5 and 99.5",
    "depth": "by the depth that all of them fill",
    "range": "by the range that all of them fill",
}


def _facts(files: Sequence[ImageFile]) -> list[PixelFacts]:
    return [file.facts for file in files if file.facts]


def _unstated(facts: Sequence[PixelFacts]) -> list[PixelFacts]:
    return [each for each in facts if each.scale.source in UNSTATED]


def _depth(scale: Scale) -> int:
    return int(scale.white or 0).bit_length()


def _stated_depth(facts: Sequence[PixelFacts]) -> int:
    return max((_depth(each.scale) for each in facts if each.scale.source == "header"), default=0)


def _scales_differ(facts: Sequence[PixelFacts]) -> bool:
    """Return whether any image's scale would depend on that image's own pixels."""
    scales = {each.scale for each in _unstated(facts)}
    sources = {scale.source for scale in scales}
    if any(each.volume for each in _unstated(facts)):  # its slices would each have their own
        return True
    if "range" in sources:  # beside a stated scale, this would be another rule for some images
        return len({each.scale for each in facts}) > 1
    # A depth under one that other images state may only mean that these are dark.
    return (
        len(scales) > 1
        or "none" in sources
        or any(_depth(each) < _stated_depth(facts) for each in scales)
    )


def _is_mostly_flat(facts: Sequence[PixelFacts]) -> bool:
    """Return whether most images lost their contrast. 8-bit ones have none to lose."""
    scaled = [each for each in facts if each.scale.source != "8_bits"]
    flat = sum(each.flat for each in scaled)
    return flat > len(scaled) / 2 and flat >= min(3, len(facts))


def _findings_told_by(flat: list[int], labels: Mapping[str, Floats]) -> list[str]:
    """Return the findings whose positives are flat more or less often than chance allows."""
    from scipy.stats import fisher_exact

    told = []
    for name, values in labels.items():
        groups = (values[flat], np.delete(values, flat))
        counts = [[(group == label).sum() for label in (0, 1)] for group in groups]
        if fisher_exact(counts).pvalue < _SIGNIFICANCE / len(labels):
            told.append(name)
    return told


def _window_for(facts: Sequence[PixelFacts]) -> Window:
    """Return a round window that spans the values of a typical image."""
    ranges = [each.usual_range for each in facts if each.usual_range]
    low, high = np.median([each for each in ranges if each[0] < each[1]] or ranges, axis=0).tolist()
    digits = 1 - math.floor(math.log10(high - low or 1))
    low, high = math.floor(low * 10**digits), math.floor(high * 10**digits) + 1
    ends = [round(end / 10**digits, digits) for end in (low, high)]
    black, white = (int(end) if end == int(end) else end for end in ends)
    return black, white


def _setting_for(facts: Sequence[PixelFacts]) -> dict[str, Any]:
    """Return the `bits` or the `window` that gives these images one scale with contrast."""
    unstated = _unstated(facts)
    if {each.scale.source for each in unstated} == {"depth"} and not _is_mostly_flat(facts):
        depths = [_depth(each.scale) for each in unstated]
        bits = max(*depths, _stated_depth(facts))
        if bits - np.median(depths) < 4:  # or most would be left with 16 greys
            return {"bits": bits}
    return {"window": list(_window_for(facts))}


def _advice(facts: Sequence[PixelFacts], decoding: Decoding) -> str:
    setting = _setting_for(facts)
    if "bits" in setting:
        return f"Set `bits: {setting['bits']}` under data, or a `window`."
    instead = ", in place of `bits`" if decoding.bits else ""
    return (
        f"Set data.window to the values that become black and white{instead}. "
        f"`window: {window_text(setting['window'])}` spans a typical image's values."
    )


def check_scale(
    files: Sequence[ImageFile], labels: Mapping[str, Floats], rows: Integers, decoding: Decoding
) -> list[Notice]:
    """Stop unless the images have a usable scale, and return a notice if some lose their contrast.

    Raises:
        DataError: It names the setting to change, with a value.
    """
    facts, notices = _facts(files), check_volumes(files, rows, decoding)
    if _scales_differ(facts):
        examples = {f.facts.scale: f.name for f in files if f.facts and _unstated([f.facts])}
        shown = [
            f"{scale.black:g} to {scale.white:g} for {name}" for scale, name in examples.items()
        ]
        raise DataError(
            f"Neither the header nor the config gives the scale of "
            f"{pluralise(len(_unstated(facts)), 'image')}, and an image's own pixels must not set "
            f"it ({format_list(shown, 3)}). {_advice(facts, decoding)}"
        )
    flat = [place for place, file in enumerate(files) if file.facts and file.facts.flat]
    if _is_mostly_flat(facts):
        raise DataError(
            f"Decoding leaves no contrast in {len(flat):,} of {pluralise(len(files), 'image')}, "
            f"such as {files[flat[0]].name}. {_advice([f for f in facts if f.flat], decoding)}"
        )
    if decoding.window and facts and all(each.scale.source != "window" for each in facts):
        raise DataError(
            "data.window applies to none of these images, since 8-bit images and palettes are "
            "used as they are. Remove it."
        )
    if not flat:
        return notices
    text = (
        f"Decoding leaves no contrast in {len(flat):,} of {pluralise(len(files), 'image')} "
        f"(rows {format_list(rows[flat].tolist(), 8)}). Check them, and data.window."
    )
    if told := _findings_told_by(flat, labels):
        raise DataError(
            f"{text} They give {format_list(told)} away, so a useless encoder would pass. If no "
            "window suits all images, save them in the same units, or remove those rows."
        )
    return [*notices, Notice("flat_images", text, rows=rows[flat].tolist())]


def settled_decoding(files: Sequence[ImageFile], decoding: Decoding) -> Decoding:
    """Return the decoding with the scale that the checked images share, for a logged model."""
    for each in _unstated(_facts(files))[:1]:
        if each.scale.source == "depth":
            return replace(decoding, bits=_depth(each.scale))
        black, white = each.scale.black or 0, each.scale.white or 0
        return replace(decoding, bits=None, window=(black, white if white > black else black + 1))
    return decoding


def scales_used(files: Sequence[ImageFile] | None) -> list[dict[str, Any]]:
    """Count the images by their scale, the commonest first."""
    counts = Counter(each.scale for each in _facts(files or ()))
    return [{**scale._asdict(), "images": count} for scale, count in counts.most_common()]


def scale_lines(files: Sequence[ImageFile] | None) -> list[str]:
    """Return a sentence for each scale that is used, after one on any volumes' slices."""
    lines = slice_lines(files or ())
    for each in scales_used(files):
        ends = "" if each["black"] is None else "{black:g} is black and {white:g} is white, "
        how = ends.format(**each) + _SOURCES[each["source"]]
        lines.append(f"Scale of {pluralise(each['images'], 'image')}: {how}.")
    return lines


def scale_needed(files: Sequence[ImageFile]) -> dict[str, Any]:
    """Return the `bits` or `window` that these images need, if any."""
    facts = _facts(files)
    return _setting_for(facts) if _unstated(facts) or _is_mostly_flat(facts) else {}


def propose_scale(names: Sequence[str], folder: Path) -> dict[str, Any]:
    """Return the `bits` or `window` that a sample of the named images needs, if any."""
    setting: dict[str, Any] = {}
    with suppress(DataError):
        for size in (_FIRST_SAMPLE, _SECOND_SAMPLE):
            sample = names[:: max(1, len(names) // size)]
            files = inspect_images(sample, folder, no_progress, decode=False)
            if not (found := scale_needed(files)):
                break
            setting = found
    return setting
