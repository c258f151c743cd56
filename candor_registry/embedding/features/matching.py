"""Match the label table's ids to a file's. Where two could be meant, nothing is chosen.

Messages name rows and never ids, since they reach logs and CI reports.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from candor_registry.data.images.decoding import IMAGE_SUFFIXES
from candor_registry.embedding.features.base import FeatureFile
from candor_registry.embedding.features.folders import BAG_SUFFIXES, SLIDE_SUFFIXES

# Only these are suffixes: in TCGA-AA-0001.3F2A or 1.2.840.5, the last part belongs to the id.
_SUFFIXES = (*IMAGE_SUFFIXES, *SLIDE_SUFFIXES, ".nii.gz", ".nii", ".mp4")
_WHOLE_NUMBER = re.compile(r"0*([0-9]+)(?:\.0+)?")


class Name(NamedTuple):
    """An id, in the parts that two tools may write differently."""

    folders: tuple[str, ...]
    stem: str
    suffix: str

    @classmethod
    def of(cls, text: str, *, is_path: bool = False) -> "Name":
        """Split an id. It has folders only if it is a file's name, which S-12/2020 is not."""
        text = unicodedata.normalize("NFC", text.strip())
        suffixes = []
        for known in (BAG_SUFFIXES, _SUFFIXES):
            suffixes.append(next(filter(text.lower().endswith, known), ""))
            text = text[: len(text) - len(suffixes[-1])]
        if not (is_path or any(suffixes)):
            return cls((), text, "")
        *folders, stem = text.replace("\\", "/").split("/")
        return cls(tuple(each for each in folders if each not in ("", ".")), stem, suffixes[-1])

    def may_be(self, other: "Name") -> bool:
        """Return whether two names with one stem differ only in what one of them leaves out."""
        pairs = zip(reversed(self.folders), reversed(other.folders), strict=False)
        suffixes = {self.suffix, other.suffix} - {""}
        return len(suffixes) < 2 and all(mine == theirs for mine, theirs in pairs)


@dataclass(frozen=True)
class Matches:
    """For each id of the label table, its bag, or why it has none."""

    bags: list[int]
    """Positions in the file. They are usable only if there is no problem."""
    problems: dict[str, list[int]]
    """The positions of the ids that have each problem."""


class _Index:
    """A file's ids, by their stems."""

    def __init__(self, file: FeatureFile) -> None:
        self.file = file
        self.by_stem: dict[str, list[tuple[int, Name]]] = defaultdict(list)
        self.by_name: dict[Name, list[int]] = defaultdict(list)
        self.is_numeric = not any(isinstance(each, str | bytes) for each in file.ids)
        for position, given in enumerate(file.ids):
            if text := id_text(given):
                name = Name.of(text, is_path=file.ids_are_paths)
                self.by_stem[name.stem].append((position, name))
                self.by_name[name].append(position)

    def find(self, text: str, test_set: str) -> list[int]:
        """Return the bags with this very id, or else those that it may mean."""
        name = Name.of(text)
        if self.file.ids_are_paths and name.stem not in self.by_stem:
            name = Name.of(text, is_path=True)
            if not any(other.folders for _, other in self.by_stem.get(name.stem, ())):
                return []
        # A column of numbers has lost its leading zeros, so there 007 is 7.
        if self.is_numeric and (number := _WHOLE_NUMBER.fullmatch(name.stem)):
            name = name._replace(stem=number[1])
        sets = self.file.test_sets if test_set else None

        def in_set(found: Sequence[int]) -> list[int]:
            return [each for each in found if sets is None or id_text(sets[each]) == test_set]

        return in_set(self.by_name.get(name, ())) or in_set(
            [position for position, other in self.by_stem.get(name.stem, ()) if name.may_be(other)]
        )


def id_text(given: object) -> str:
    """Return a stored id as text, or "" if it is missing or is a float that may be rounded."""
    if isinstance(given, bytes):
        return given.decode(errors="replace")
    if isinstance(given, float | np.floating):
        is_exact = float(given).is_integer() and abs(np.spacing(given)) <= 1
        return str(int(given)) if is_exact else ""
    return "" if given is None else str(given)


def match_ids(ids: Sequence[tuple[str, str]], file: FeatureFile, key: str) -> Matches:
    """Find the bag of each of the distinct ``ids``, which come with their test set's name."""
    index, bags, column = _Index(file), [], f"`{key}`"
    problems: dict[str, list[int]] = defaultdict(list)
    claims: dict[int, list[int]] = defaultdict(list)
    for position, (text, test_set) in enumerate(ids):
        found = index.find(text, test_set) if text else []
        bags.append(found[0] if found else -1)
        if not text:
            problems[f"{column} is empty. Fill it in."].append(position)
        elif not found:
            problems[MISSING].append(position)
        elif len(found) > 1:
            fix = "Name the one subfolder to read" if file.ids_are_paths else "Keep one"
            problems[f"the id is repeated among the features. {fix}."].append(position)
        else:
            claims[found[0]].append(position)
    for claimants in claims.values():
        if len({ids[each][1] for each in claimants}) > 1:
            problems[_ACROSS_SETS] += claimants
        elif len(claimants) > 1:
            problems[_ALIKE] += claimants
    return Matches(bags, dict(problems))


MISSING = "the id has no features."
_ALIKE = "different ids match the same features. Write the ids alike in both places."
_ACROSS_SETS = (
    "the id is in several test sets, and has one bag. Give each set ids of its own, or give a "
    "Parquet file a column `data_set`."
)


def why_missing(missing: Sequence[str], file: FeatureFile) -> Iterator[str]:
    """Yield what tells the user how these ids differ from the file's."""
    stored = [Name.of(id_text(each), is_path=file.ids_are_paths) for each in file.ids]
    stems = {name.stem for name in stored}
    wanted = {Name.of(text).stem for text in missing}
    if not wanted.isdisjoint(stems):
        yield "Some differ only in their folder, suffix or test set."
    elif not set(map(_loosely, wanted)).isdisjoint(map(_loosely, stems)):
        yield "Some differ only in case, leading zeros or a final .0: write them alike."
    elif stored and _form(missing[0]) not in map(_form, stems):
        example = _form(id_text(file.ids[0]))
        yield f"The table's ids have the form {_form(missing[0])}, and the features' {example}."
    if blank := sum(not name.stem for name in stored):
        yield f"Among the features, {blank:,} ids are empty, or floats too large to be exact."


def _loosely(stem: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", stem.casefold().removesuffix(".0"))


def _form(text: str) -> str:
    """Return an id's pattern, such as aaaa-99, which identifies nobody."""
    return re.sub(r"\d", "9", re.sub(r"[^\W\d_]", "a", text[:60]))
