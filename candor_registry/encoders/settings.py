"""One entry of the config's ``candidates`` list."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import JsonValue, model_validator

from candor_registry.settings import Settings, Text

Pooling = Literal["default", "cls", "mean", "cls+mean"]
Resize = Literal["native", "full", "pad"]

VERSION_PREFIX = "models:/"


class EncoderSettings(Settings):
    """Everything besides the weights that changes the vectors."""

    pooling: Pooling = "default"
    resize: Resize = "native"

    def changed(self) -> dict[str, JsonValue]:
        """What differs from the defaults, so that a new setting changes no stored identity."""
        return self.model_dump(
            mode="json", include=set(EncoderSettings.model_fields), exclude_defaults=True
        )


class Candidate(EncoderSettings):
    encoder: Text

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"encoder": str(value)} if isinstance(value, str | Path) else value

    @property
    def is_embeddings(self) -> bool:
        return self.encoder.lower().endswith(".npy")

    @property
    def is_version(self) -> bool:
        return self.encoder.startswith(VERSION_PREFIX)

    @property
    def settings(self) -> EncoderSettings:
        return EncoderSettings.model_validate(self.changed())

    @property
    def label(self) -> str:
        return labelled(self.encoder, self.changed())

    def relative_to(self, folder: Path) -> "Candidate":
        path = folder / Path(self.encoder).expanduser()
        is_local = self.is_embeddings or self.encoder.startswith(".") or path.is_dir()
        return self.model_copy(update={"encoder": str(path)}) if is_local else self


def labelled(name: str, settings: Mapping[str, object]) -> str:
    changed = ", ".join(f"{key}: {value}" for key, value in settings.items())
    return f"{name} ({changed})" if changed else name
