"""Find what two test sets share. Counted twice, it would narrow the bounds of the pooled score."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import combinations

from candor_registry._utils.progress import ProgressTracker
from candor_registry.data.dataset import Dataset
from candor_registry.data.images.image_files import ImageFile, inspect_images
from candor_registry.data.tables.table import name_rows
from candor_registry.errors import DataError, bulleted, pluralise
from candor_registry.notices import Notice

Parts = Mapping[str, Dataset]
Marks = Mapping[str, Iterable[tuple[Hashable, int]]]
"""By test set, each value that it must not share with another, with the row that has it."""


def check_sets_are_apart(parts: Parts, track: ProgressTracker) -> list[Notice]:
    """Stop if two sets share rows, patients or images. Returns notices on ids that only may be.

    Raises:
        DataError: It names the rows in both sets.
    """
    rows = {
        name: [((_source(p), r), r) for r in p.table.rows.tolist()] for name, p in parts.items()
    }
    _refuse(rows, "read the same rows of one file", "Leave them out of one set, with `where`.")
    ids = {
        name: list(zip(part.patient_ids, part.rows.tolist(), strict=True))
        for name, part in parts.items()
        if part.patient_ids
    }
    _refuse(
        {
            name: [((_source(parts[name]), parts[name].settings.patient, i), r) for i, r in found]
            for name, found in ids.items()
        },
        "share patients of one file",
        "Put each patient into one set, or make them one set and name that column in `subgroups`.",
    )
    _refuse(_pictures(parts, track), "share images", "Remove them from one of the sets.")
    return list(_on_shared_ids(ids))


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
        yield Notice("repeated_id_unused", text, first, test_sets=[first, second], count=count)


def _pictures(parts: Parts, track: ProgressTracker) -> Marks:
    """Return each image's digests, with those of all its pixels if it could be a copy."""
    files = {
        name: [
            (file, row)
            for case, row in zip(part.case_files, part.rows.tolist(), strict=True)
            for file in case
        ]
        for name, part in parts.items()
        if part.case_files
    }
    holders = defaultdict(set)
    for name, found in files.items():
        for digest in (digest for file, _ in found for digest in _top_digests(file)):
            holders[digest].add(name)
    marks = {}
    for name, found in files.items():
        marks[name] = [(file.pixel_digest or file.content_digest, row) for file, row in found]
        suspects = [
            (f, row) for f, row in found if any(len(holders[d]) > 1 for d in _top_digests(f))
        ]
        if suspects:
            part, names = parts[name], [file.name for file, _ in suspects]
            decoded = inspect_images(
                names, part.image_folder, track, decode=True, decoding=part.settings.decoding
            )
            marks[name] += [
                (digest, row)
                for file, (_, row) in zip(decoded, suspects, strict=True)
                for digest in (file.facts.whole_digests if file.facts else ())
            ]
    return marks


def _top_digests(file: ImageFile) -> list[str]:
    return file.facts.digests[0] if file.facts else []
