"""What a reader met in a label file or folder, and did not put into the table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

MASKS, NOT_IMAGES, CLUTTER, NOT_LISTED = "masks", "not_images", "clutter", "not_listed"


@dataclass(frozen=True)
class Unread:
    """The parts of the input that are not in the table. `Accounting` reports them."""

    title_rows: int = 0
    unnamed_columns: tuple[int, ...] = ()  # counted from 1; they hold something, but no header
    files: Mapping[str, list[str]] = field(default_factory=dict)  # their paths, by reason
    joined_rows: int = 0  # rows of joined tables that no row of the label file refers to

    def with_files(self, reason: str, paths: list[str]) -> "Unread":
        return replace(self, files={**self.files, reason: paths}) if paths else self
