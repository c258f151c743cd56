"""Group a label table's rows into images, and the images into the cases that are scored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candor_registry.data.images.data_set_scale import check_scale
from candor_registry.data.images.image_files import ImageFile
from candor_registry.data.labels.merge import decide_labels, merge_labels
from candor_registry.data.settings import DataSettings
from candor_registry.data.sources.listing import Listing
from candor_registry.data.tables.cells import per_value
from candor_registry.data.tables.table import Table, normalise_text
from candor_registry.errors import DataError, bulleted, excerpt, pluralise
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.notices import Notice

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Grouping:
    """Each row's image and case, in codes from 0 that follow the order of their first rows."""

    image_of_row: Integers
    case_of_row: Integers

    @classmethod
    def of(cls, listing: Listing, settings: DataSettings) -> Self:
        """Group rows that have passed their checks."""
        images = np.arange(len(listing.table))
        if settings.merge and listing.images is not None:
            images = pd.factorize(listing.images)[0]
        return cls(images, pd.factorize(listing.case.values)[0] if listing.case else images)

    @cached_property
    def case_rows(self) -> Integers:
        """The position of each case's first row."""
        return np.unique(self.case_of_row, return_index=True)[1]

    @cached_property
    def image_rows(self) -> Integers:
        """The position of each image's first row."""
        return np.unique(self.image_of_row, return_index=True)[1]

    @property
    def case_of_image(self) -> Integers:
        return self.case_of_row[self.image_rows]

    @property
    def repeats_image(self) -> NDArray[np.bool_]:
        """Whether an earlier row names each row's image."""
        repeats: NDArray[np.bool_] = pd.Index(self.image_of_row).duplicated()
        return repeats

    def by_case(self, per_image: Sequence[Item]) -> list[tuple[Item, ...]]:
        """Return each case's items, in the order of their rows."""
        cases = self.case_of_image
        ordered = tuple(map(per_image.__getitem__, np.argsort(cases, kind="stable").tolist()))
        ends = np.cumsum(np.bincount(cases)).tolist()
        return [ordered[start:end] for start, end in pairwise([0, *ends])]


def count_cut_cases(whole_table: Table, listing: Listing) -> int:
    """Count the scored cases that have further rows in the table as it was before any filter."""
    if not (listing.case and listing.table.left_out):
        return 0
    cells = whole_table.cells[str(listing.case.source.column)]
    before = pd.Series(per_value(cells, normalise_text)).value_counts()
    after = pd.Series(listing.case.values).value_counts()
    return int((before[after.index] > after).sum())


def check_scale_of_cases(
    files: Sequence[ImageFile],
    grouping: Grouping,
    labels: Mapping[str, Floats],
    table: Table,
    settings: DataSettings,
) -> list[Notice]:
    """Check the files' scale. A case's label counts once, for a flat file if it has one."""
    cases = grouping.case_of_image
    has_contrast = np.array([not (file.facts and file.facts.flat) for file in files])
    order = np.lexsort((has_contrast, cases))
    counts = np.zeros(len(files), dtype=bool)
    counts[order] = np.diff(cases[order], prepend=-1) > 0
    by_file = {name: np.where(counts, values[cases], np.nan) for name, values in labels.items()}
    return check_scale(files, by_file, table.rows[grouping.image_rows], settings.decoding)


def case_labels(
    by_row: dict[str, Floats],
    grouping: Grouping,
    table: Table,
    reader: str | None,
    settings: DataSettings,
) -> dict[str, Floats]:
    """Return each case's labels. ``reader`` is the column that says whose vote each row is.

    An image's rows are merged first. A case's images must then agree, and one with an unknown
    label could be positive, so it leaves an otherwise negative case unknown.
    """
    labels = by_row
    if settings.merge:
        readers = per_value(table.cells[reader], normalise_text) if reader else None
        labels = merge_labels(labels, grouping.image_of_row, readers, settings.merge)
    if not settings.case:
        return labels
    if problems := list(_conflicts(labels, grouping, table)):
        raise DataError(
            bulleted(f"{table.file} cannot be used:", problems)
            + "\nA case has one label for each finding. Write it in all of the case's rows, or set "
            "data.case to a column that parts them. To score each image by its own label, remove "
            "data.case."
        )
    cases = grouping.case_of_image
    return {name: decide_labels(values, cases, "any") for name, values in labels.items()}


def _conflicts(by_image: Mapping[str, Floats], grouping: Grouping, table: Table) -> Iterator[str]:
    cases, rows = grouping.case_of_image, table.rows[grouping.image_rows]
    for name, values in by_image.items():
        yes, no = (np.bincount(cases, values == label) > 0 for label in (1, 0))
        if len(mixed := np.flatnonzero(yes & no)):
            positive, negative = (rows[(cases == mixed[0]) & (values == v)][0] for v in (1, 0))
            yield (
                f"{excerpt(name)} is both positive and negative in "
                f"{pluralise(len(mixed), 'case')}: first in rows {positive} and {negative}."
            )
