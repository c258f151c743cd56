"""The config's ``data`` section, and how a finding is read from the label table."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

from candor_registry._utils.addresses import starting_from
from candor_registry._utils.settings import Settings, Text, as_list
from candor_registry.data.images.pixels import Decoding, Slices, checked_window, window_text
from candor_registry.errors import quote

NONE = "none"  # in place of a patient or reader column
ALL_FINDINGS = "all"

MergeRule = Literal["any", "majority", "all"]
Skip = Literal["bad_image", "no_patient", "no_site", "unmatched"]


def _as_cell_texts(values: Any) -> Any:
    listed = as_list(values)
    if not isinstance(listed, list | tuple):
        return listed
    # YAML has read these words as values, but here they are the text of a cell.
    return [json.dumps(each) if isinstance(each, bool | None) else each for each in listed]


def _with_slashes(path: Any) -> Any:
    """Turn backslashes into slashes, so that a config written on Windows also runs on Linux."""
    is_text = isinstance(path, str | int) and not isinstance(path, bool)
    return str(path).strip().replace("\\", "/") if is_text else path


def _slice_count(given: Any) -> Any:
    text = str(given).strip().casefold()
    if text != "all" and not (text.isdecimal() and int(text)):
        raise ValueError("give the number of slices to take from each volume, such as 16, or `all`")
    return text if text == "all" else int(text)


CellValues = Annotated[tuple[Text, ...], BeforeValidator(_as_cell_texts), Field(min_length=1)]
Location = Annotated[Path, BeforeValidator(_with_slashes)]


class IdSource(Settings):
    """Where patients or sites are named: a column or a DICOM header, whole or in part."""

    column: Text | None = None
    dicom: Text | None = None
    pattern: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _column_alone(cls, source: Any) -> Any:
        if isinstance(source, list | tuple):
            raise ValueError("name one column, not a list")
        return source if isinstance(source, Mapping | cls) else {"column": source}

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            if re.compile(pattern or "").groups > 1:
                raise ValueError("use at most one group; write (?:...) for the others")
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"{quote(pattern)} is not a regular expression ({error})") from None
        return pattern

    @model_validator(mode="after")
    def _names_one_place(self) -> Self:
        if (self.column is None) == (self.dicom is None):
            raise ValueError("give either `column` or `dicom`")
        return self

    def __str__(self) -> str:
        place = self.column or f"DICOM {self.dicom}"
        return f"part of {place}" if self.pattern else place


class SubgroupSource(IdSource):
    """Where an attribute's values are. With ``bins``, numbers are grouped between these edges."""

    bins: Annotated[tuple[float, ...], BeforeValidator(as_list)] = ()

    @field_validator("bins")
    @classmethod
    def _ascending(cls, edges: tuple[float, ...]) -> tuple[float, ...]:
        if list(edges) != sorted(set(edges)):
            raise ValueError("give the edges once each, in rising order, such as [40, 65]")
        return edges


def _subgroups_by_name(given: Any) -> Any:
    """Take a list of columns too, each under its own name, and check the attributes' names."""
    entries = as_list(given)
    if not isinstance(entries, tuple):
        return given
    by_name: dict[str, Any] = {}
    for entry in entries:
        for key, source in entry.items() if isinstance(entry, Mapping) else [(entry, None)]:
            name = str(key).strip()
            if name.casefold() == "data_set":
                raise ValueError("`data_set` stands for the test sets, so choose another name")
            if "=" in name or not name.isprintable() or len(name) > 60:
                raise ValueError(f"name {quote(name)} in at most 60 characters, without =")
            if name.casefold() in map(str.casefold, by_name):
                raise ValueError(f"{name} is named twice")
            names_place = not isinstance(source, Mapping) or source.keys() & {"column", "dicom"}
            by_name[name] = source if source and names_place else {"column": name, **(source or {})}
    return by_name


class Join(Settings):
    """Another table, whose columns are added to the label file's where the column ``on`` agrees."""

    table: Location
    on: Text
    sheet: Text | None = None


class Condition(Settings):
    """An entry of ``where`` that names the values to leave out, or a range of numbers to keep."""

    excluded: CellValues | None = Field(None, alias="not")
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.excluded is None and self.min is None and self.max is None:
            raise ValueError("give `not`, `min` or `max`")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`")
        return self


UNION_TAG = "|"
"""Starts the parts that pydantic adds to an error's place, and that are no keys of the config."""
_VALUES, _CONDITION = f"{UNION_TAG}values", f"{UNION_TAG}condition"
RowFilter = Annotated[
    Annotated[CellValues, Tag(_VALUES)] | Annotated[Condition, Tag(_CONDITION)],
    Discriminator(lambda given: _CONDITION if isinstance(given, Mapping | Condition) else _VALUES),
]


class DataSettings(Settings):
    """The config's ``data`` section: where the labels and images are, and how to read them.

    The fields are the config's keys, which docs/how-to/data.md describes.
    ``boxes`` and ``masks`` are for `diagnose` alone.
    """

    labels: Location | None = None
    sheet: Text | None = None
    join: Annotated[tuple[Join, ...], BeforeValidator(as_list)] = ()
    where: dict[Text, RowFilter] = Field(default_factory=dict)
    images: Location | None = None
    path: Text | None = None
    patient: IdSource | None = None
    site: Annotated[tuple[IdSource, ...], BeforeValidator(as_list)] = ()
    case: Text | None = None
    subgroups: Annotated[dict[Text, SubgroupSource], BeforeValidator(_subgroups_by_name)] = Field(
        default_factory=dict
    )
    uncertain: Literal["ignore", "positive", "negative"] = "ignore"
    blank: Literal["ignore", "negative"] | None = None
    unknown: Annotated[tuple[Text, ...], BeforeValidator(_as_cell_texts)] = ()
    separator: str = Field("|", min_length=1)
    merge: MergeRule | None = None
    reader: Text | None = None
    skip: Annotated[tuple[Skip, ...], BeforeValidator(as_list)] = ()
    frame: int | None = Field(None, ge=1)
    slices: Annotated[Slices, BeforeValidator(_slice_count)] | None = None
    bits: int | None = Field(None, ge=8, le=16)
    window: Annotated[tuple[float, float], AfterValidator(checked_window)] | None = None
    suite: Location | None = None
    boxes: Location | None = None
    masks: Text | None = None

    @model_validator(mode="after")
    def _votes_are_by_reader(self) -> Self:
        # Counted by row, a reader who drew two boxes would vote twice.
        if self.merge in ("majority", "all") and self.reader is None:
            raise ValueError(
                f"`merge: {self.merge}` counts readers. Set `reader` to their column, "
                f"or to `{NONE}` if each row is another reader's"
            )
        if self.reader and not self.merge:
            raise ValueError("`reader` needs `merge`: any, majority or all")
        return self

    @model_validator(mode="after")
    def _has_one_decoding(self) -> Self:
        if self.bits and self.window:
            raise ValueError("`bits` and `window` both set the images' scale. Remove one")
        if self.frame and self.slices:
            raise ValueError("`frame` and `slices` both choose the frames. Remove one")
        return self

    @property
    def patient_source(self) -> IdSource | None:
        return None if str(self.patient).casefold() == NONE else self.patient

    @property
    def reader_column(self) -> str | None:
        return None if str(self.reader).casefold() == NONE else self.reader

    @property
    def decoding(self) -> Decoding:
        return Decoding(self.frame, self.bits, self.window, slices=self.slices)

    @property
    def headers(self) -> list[str]:
        """The DICOM headers that name patients, sites or subgroups."""
        sources = (self.patient, *self.site, *self.subgroups.values())
        return [source.dicom for source in sources if source and source.dicom]

    def relative_to(self, folder: Path) -> "DataSettings":
        """Return a copy whose relative paths start from ``folder``."""
        update: dict[str, Any] = {
            name: starting_from(folder, value)
            for name, value in self.given().items()
            if isinstance(value, Path)
        }
        if self.join:
            update["join"] = tuple(
                join.model_copy(update={"table": starting_from(folder, join.table)})
                for join in self.join
            )
        return self.model_copy(update=update)

    def described(self) -> dict[str, str]:
        """Summarise how the labels are read, for the policy and the run, with no path or id."""
        described = {
            "patient": self.patient or NONE,
            "site": ", ".join(map(str, self.site)),
            "case": self.case,
            "uncertain": self.uncertain,
            "blank": self.blank,
            "unknown": ", ".join(self.unknown),
            "join": ", ".join(join.on for join in self.join),
            "where": ", ".join(self.where),  # the values could be ids
            "merge": self.merge,
            "reader": self.reader,
            "skip": ", ".join(sorted(set(self.skip))),
            "frame": self.frame,
            "slices": self.slices,
            "bits": self.bits,
            "window": self.window and window_text(self.window),
        }
        return {key: str(value) for key, value in described.items() if value}


class FindingSource(Settings):
    """The column of a finding's labels. It holds 1 and 0, or ``values`` are the positive ones.

    With ``negative``, only those values are negative, and any other is unknown.
    """

    column: Text | None = None
    values: CellValues | None = None
    negative: CellValues | None = None
