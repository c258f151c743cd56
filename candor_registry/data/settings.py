"""The config's ``data`` section, and how a finding is read from the label table."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from candor_registry.settings import Settings, Text, Texts, as_list

NO_PATIENT = "none"


def _as_cell_texts(values: Any) -> Any:
    listed = as_list(values)
    if not isinstance(listed, list | tuple):
        return listed
    return [str(value).lower() if isinstance(value, bool) else value for value in listed]


CellValues = Annotated[tuple[Text, ...], BeforeValidator(_as_cell_texts), Field(min_length=1)]


class DataSettings(Settings):
    labels: Path | None = None
    images: Path | None = None
    path: Text | None = None
    patient: Text | None = None
    site: Texts = ()
    uncertain: Literal["ignore", "positive", "negative"] = "ignore"
    blank: Literal["ignore", "negative"] | None = None
    separator: str = Field("|", min_length=1)

    def relative_to(self, folder: Path) -> "DataSettings":
        paths = {name: value for name, value in self.given().items() if isinstance(value, Path)}
        return self.model_copy(
            update={name: folder / path.expanduser() for name, path in paths.items()}
        )

    def described(self) -> dict[str, str]:
        """How the labels are read, for the policy and the run. It holds no path and no id."""
        described = {
            "patient": self.patient or NO_PATIENT,
            "site": ", ".join(self.site),
            "uncertain": self.uncertain,
            "blank": self.blank,
        }
        return {key: value for key, value in described.items() if value}


class FindingSource(Settings):
    """Without ``values`` the column holds 1 and 0; with them, those values are positive."""

    column: Text | None = None
    values: CellValues | None = None
