"""The config that `init` proposes, and the table that it is being inferred from."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from candor_registry._utils.progress import no_progress
from candor_registry.data.images.image_files import ImageFile
from candor_registry.data.images.inspection import inspect_images
from candor_registry.data.images.pixels import Decoding
from candor_registry.data.labels import headers
from candor_registry.data.settings import DataSettings, FindingSource
from candor_registry.data.sources.listing import PATIENT_HEADER
from candor_registry.data.sources.local import FileIndex
from candor_registry.data.sources.storage import folder_at
from candor_registry.data.tables.table import Table

_SAMPLE, _VOLUME_SAMPLE = 40, 8


@dataclass
class InferredConfig:
    """The config that is proposed for a label file."""

    rows: int
    layout: str | None
    data: dict[str, Any]  # the config's `data` section
    findings: dict[str, FindingSource] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)  # what the user must check or settle


class Draft:
    """A config that is being inferred. Each step adds to ``data``, and may ``warn`` the user."""

    def __init__(self, table: Table, config: InferredConfig) -> None:
        self.table, self.config, self.data = table, config, config.data
        self.warn = config.doubts.append

    @property
    def folder(self) -> Path:
        return self.table.image_folder(self.data.get("path"), self.data.get("images"))

    @property
    def settings(self) -> DataSettings:
        return DataSettings.model_validate(self.data)

    @cached_property
    def index(self) -> FileIndex:
        return FileIndex(self.folder, folder_at(self.folder).walk())

    def columns_for(self, role: re.Pattern[str]) -> list[str]:
        return [name for name in self.usable_columns() if headers.reads_as(role, name)]

    def usable_columns(self) -> list[str]:
        return [name for name in self.table.columns if len(self.table.matching(name)) == 1]

    def sample(self, column: str) -> list[str]:
        cells = self.table.cells[column]
        return [cell for cell in cells.iloc[:: max(1, len(cells) // _SAMPLE)].unique() if cell]

    def sampled_files(self, column: str) -> list[ImageFile]:
        """Inspect a sample of the images, with their patients. Volumes are slow, so it has few."""
        names, decoding = self.sample(column), Decoding(slices=self.data.get("slices"))
        if decoding.slices:
            names = names[:: max(1, len(names) // _VOLUME_SAMPLE)]
        wanted = [PATIENT_HEADER]
        return inspect_images(
            names,
            self.folder,
            no_progress,
            decode=False,
            decoding=decoding,
            headers=wanted,
        )
