"""Tell the masks in a class's folder from its scans, so that they are not scored as scans."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from candor_registry.data.images.image_files import load_image
from candor_registry.errors import DataError

_SURE = r"masks?|segmentations?|ground[-_ ]?truths?"
_LIKELY = rf"{_SURE}|segs?|gt|labels?|annotations?|anno|overlays?|contours?|superpixels"
_SURE_WORD = re.compile(rf"(?<![a-z])(?:{_SURE})(?![a-z])")
_LIKELY_WORD = re.compile(rf"(?<![a-z])(?:{_LIKELY})(?![a-z])")
_BREAK = re.compile(r"[-_ .]+|(?<=[\d)])(?=[a-z])")
_MASK_COLOURS = 8
_SAMPLE = 3
_FORMS = 10


def is_mask_folder(name: str) -> bool:
    return bool(re.fullmatch(rf"(?:[a-z]+[-_ ])?(?:{_LIKELY})", name.casefold()))


def find_masks(folder: Path, names: Sequence[str]) -> set[str]:
    """Return those of a class's images that are masks. ``names`` are paths within its ``folder``.

    A mask lies in a folder such as `masks`, or has that word in its name, or is named after a scan
    beside it, by the scan's whole name or by its numbers. In the last case its own part of the name
    has a word such as `seg`, or it has few colours.
    """
    paths = {name: PurePosixPath(name.casefold().removesuffix(".gz")) for name in names}
    stems = {(path.parent, path.stem) for path in paths.values()}
    is_about_masks = _SURE_WORD.search(folder.name.casefold())  # such as faces with and without
    forms = defaultdict(set)  # of the names that have the same numbers
    for path in paths.values():
        forms[_numbers(path)].add(_form(path))
    masks, twins, numbered = set(), defaultdict(list), defaultdict(list)
    for name, path in paths.items():
        is_named_so = not is_about_masks and _SURE_WORD.search(path.stem)
        if is_named_so or any(map(is_mask_folder, path.parts[:-1])):
            masks.add(name)
        elif added := _added_to_a_sibling(path, stems):
            twins[re.sub(r"[\W\d_]+", " ", added).strip()].append(name)
        elif _numbers(path) and len(forms[_numbers(path)]) > 1:
            numbered[_form(path)].append(name)
    # A form that few names have is chance, as among hashes.
    twins |= {form: found for form, found in numbered.items() if len(found) > len(names) / _FORMS}
    for added, found in twins.items():
        sample = found[:: max(1, len(found) // _SAMPLE)]
        if _LIKELY_WORD.search(added) or all(_has_few_colours(folder / each) for each in sample):
            masks.update(found)
    return masks if len(masks) < len(names) else set()  # with no scans, they are the images


def _numbers(path: PurePosixPath) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+", path.stem))


def _form(path: PurePosixPath) -> str:
    """Return a path without its numbers, which is what the files of one kind share."""
    return re.sub(r"\d+", "0", str(path))


def _added_to_a_sibling(path: PurePosixPath, stems: set[tuple[PurePosixPath, str]]) -> str | None:
    """Return what this file's name adds, before or after, to that of another in its folder."""
    for gap in _BREAK.finditer(path.stem):
        head, tail = path.stem[: gap.start()], path.stem[gap.end() :]
        for rest, added in ((head, tail), (tail, head)):
            if (path.parent, rest) in stems:
                return added
    return None


def _has_few_colours(file: Path) -> bool:
    try:
        return load_image(file).getcolors(_MASK_COLOURS) is not None
    except DataError:
        return False  # it stays, and is listed with the images that cannot be read
