"""Find what two test sets share. Counted twice, it would narrow the bounds of the pooled score."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import combinations
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from candor_registry._utils.progress import ProgressTracker
from candor_registry.data.dataset import Dataset
from candor_registry.data.images.copies import copied_cases, join_groups
from candor_registry.data.images.image_files import ImageFile
from candor_registry.data.images.inspection import inspect_images
from candor_registry.data.tables.table import name_rows
from candor_registry.errors import DataError, bulleted, pluralise
from candor_registry.notices import Notice

_PAIRS_COMPARED = 50
_THUMBNAIL = (32, 32)
_ALIKE = 0.995  # a correlation of thumbnails

Parts = Mapping[str, Dataset]
Marks = Mapping[str, Iterable[tuple[Hashable, int]]]
"""By test set, each value that it must not share with another, with the row that has it."""


def check_sets_are_apart(parts: Parts, track: ProgressTracker) -> list[Notice]:
    """Stop if two sets share rows, patients or images. Returns notices on what they may share.

    Raises:
        DataError: It names the rows in both sets.
    """
    rows = {
        name: [((_source(p), r), r) for r in p.table.rows.tolist()] for name, p in parts.items()
    }
    _refuse(rows, "read the same rows of one file", "Leave them out of one set, with `where`.")
    of_one_file = {
        name: [
            ((_source(part), kind, each), row)
            for kind, ids in enumerate((part.patient_ids, part.case_ids))
            for each, row in _with_rows(part, ids)
        ]
        for name, part in parts.items()
    }
    _refuse(
        of_one_file,
        "share patients of one file",
        "Put each patient into one set, or make them one set and name that column in `subgroups`.",
    )
    if all(part.files for part in parts.values()):
        _refuse(_copies(parts, track), "share images", "Remove them from one of the sets.")
    ids = {name: _with_rows(part, part.patient_ids) for name, part in parts.items()}
    return [*_on_shared_ids(ids), *_on_converted_copies(parts)]


def _with_rows(part: Dataset, ids: list[str] | None) -> list[tuple[str, int]]:
    return list(zip(ids, part.rows.tolist(), strict=True)) if ids else []


def _source(part: Dataset) -> Hashable:
    return part.file.resolve(), part.settings.sheet


def _shared(marks: Marks) -> Iterator[tuple[str, str, int, list[int], list[int]]]:
    """Yield each two sets that share values, with how many they share, and each one's rows."""
    rows = {name: defaultdict[Hashable, list[int]](list) for name in marks}
    for name, found in marks.items():
        for value, row in found:
            rows[name][value].append(row)
    for first, second in combinations(marks, 2):
        if both := rows[first].keys() & rows[second].keys():
            here, there = (sorted({r for v in both for r in rows[n][v]}) for n in (first, second))
            yield first, second, len(both), here, there


def _refuse(marks: Marks, what: str, fix: str) -> None:
    places = [
        f"{name_rows(here)} of {first}, and {name_rows(there)} of {second}"
        for first, second, _, here, there in _shared(marks)
    ]
    if places:
        heading = f"Test sets {what}, which would count twice and make a score look surer:"
        raise DataError(f"{bulleted(heading, places)}\n{fix}")


def _on_shared_ids(ids: Marks) -> Iterator[Notice]:
    for first, second, count, here, there in _shared(ids):
        text = (
            f"Test sets {first} and {second} have {pluralise(count, 'patient id')} in common "
            f"({name_rows(here)} of {first}; {name_rows(there)} of {second}). They count as "
            "different patients. If they are the same people, leave them out of one set."
        )
        yield Notice("ids_in_two_sets", text, first, test_sets=[first, second], count=count)


def _on_converted_copies(parts: Parts) -> Iterator[Notice]:
    """Compare the images that have one name in two sets. A copy may be resized or compressed."""
    by_stem = {
        name: {
            PurePath(file.name).stem: case
            for case, (file, *_) in enumerate(part.case_files or ())
            if file.facts
        }
        for name, part in parts.items()
    }
    for pair in combinations(sorted(parts), 2):
        stems = sorted(by_stem[pair[0]].keys() & by_stem[pair[1]].keys())
        sample = stems[:: len(stems) // _PAIRS_COMPARED + 1]
        cases = [[(parts[name], by_stem[name][stem]) for name in pair] for stem in sample]
        alike = [(a, b) for a, b in cases if _thumbnail(*a) @ _thumbnail(*b) > _ALIKE]
        if alike:
            here, there = (
                [part.rows[case] for part, case in side] for side in zip(*alike, strict=True)
            )
            text = (
                f"Test sets {pair[0]} and {pair[1]} have {pluralise(len(stems), 'file name')} in "
                f"common, and {len(alike)} of the {len(sample)} compared show the same picture "
                f"({name_rows(here)} of {pair[0]}; {name_rows(there)} of {pair[1]}). They count "
                "twice in the pooled score: remove them from one set."
            )
            yield Notice("near_copies", text, pair[0], test_sets=list(pair), pairs=len(alike))


def _thumbnail(part: Dataset, case: int) -> NDArray[np.float64]:
    """Return a case's image, small, centred and of length 1, so that a product is a correlation."""
    assert part.images is not None
    small = part.images[case].load().convert("L").resize(_THUMBNAIL, Image.Resampling.BOX)
    pixels = np.asarray(small, np.float64).ravel()
    centred: NDArray[np.float64] = pixels - pixels.mean()
    return centred / (float(np.linalg.norm(centred)) or 1)


def _copies(parts: Parts, track: ProgressTracker) -> Marks:
    """Return a code for each case, which its copies share, by the rule that holds within a set."""
    holders = defaultdict(set)
    for name, part in parts.items():
        for digest in (digest for file in part.files or () for digest in _top_digests(file)):
            holders[digest].add(name)
    shared = {digest for digest, names in holders.items() if len(names) > 1}
    by_file = [each for part in parts.values() for each in _file_digests(part, shared, track)]
    places = np.repeat(np.arange(len(by_file)), list(map(len, by_file)))
    pictures = join_groups(places, [digest for each in by_file for digest in each])
    sizes = [len(files) for part in parts.values() for files in part.case_files or ()]
    cases = np.repeat(np.arange(len(sizes)), sizes)
    codes = iter(copied_cases(cases, pictures[np.unique(places, return_index=True)[1]]).tolist())
    return {name: [(next(codes), row) for row in p.rows.tolist()] for name, p in parts.items()}


def _file_digests(part: Dataset, shared: set[str], track: ProgressTracker) -> list[list[str]]:
    """Return each file's digest, and those of all its pixels if its top rows are ``shared``."""
    files, whole = part.files or [], {}
    if names := [file.name for file in files if not shared.isdisjoint(_top_digests(file))]:
        decoding = part.settings.decoding
        decoded = inspect_images(names, part.image_folder, track, decode=True, decoding=decoding)
        whole = {file.name: file.facts.whole_digests for file in decoded if file.facts}
    return [[file.pixel_digest or file.content_digest, *whole.get(file.name, ())] for file in files]


def _top_digests(file: ImageFile) -> list[str]:
    return file.facts.digests[0] if file.facts else []
