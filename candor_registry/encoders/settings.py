"""One entry of the config's ``candidates`` list."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_validator

from candor_registry._utils.addresses import is_url
from candor_registry._utils.settings import Day, Settings, Text, as_list
from candor_registry.encoders.vector_files import names_vectors

Pooling = Literal["default", "cls", "mean", "cls+mean"]
Resize = Literal["native", "full", "pad"]
Precision = Literal["float32", "float16", "bfloat16"]
Aggregate = Literal["mean", "max"]

CandidateKind = Literal["checkpoint", "version", "logged", "precomputed", "module"]

_LOGGED_MODEL = re.compile(r"models:/m-[^/@]+|runs:/.*")
# With these, timm would load other weights than those that the record names, or load loosely.
_RESERVED_TIMM_ARGS = ("pretrained", "checkpoint_path", "cache_dir", "features_only", "num_classes")


class EncoderSettings(Settings):
    """Everything besides the weights that changes the vectors."""

    pooling: Pooling = "default"
    resize: Resize = "native"
    image_size: Annotated[int, Field(ge=8, le=8192)] | None = None
    crop: Annotated[float, Field(ge=0.1, le=1)] | None = None
    """The share of the shorter side that the centre crop of ``resize: native`` keeps."""
    mean: Annotated[tuple[float, ...], BeforeValidator(as_list)] = ()
    std: Annotated[tuple[float, ...], BeforeValidator(as_list)] = ()
    precision: Precision = "float32"
    aggregate: Aggregate = "mean"
    """How the vectors of a case's images become one. It changes no image's vector."""
    timm_args: dict[str, JsonValue] = Field(default_factory=dict)
    trust_remote_code: bool = False

    @field_validator("mean", "std")
    @classmethod
    def _per_channel(cls, values: tuple[float, ...], info: Any) -> tuple[float, ...]:
        if len(values) not in (0, 1, 3):
            raise ValueError("give one number, or three for red, green and blue")
        if not all(0 <= value <= 1 for value in values):
            raise ValueError("pixels run from 0 to 1 here, so divide values out of 255 by 255")
        if info.field_name == "std" and 0 in values:
            raise ValueError("it cannot be 0")
        return values

    @field_validator("timm_args")
    @classmethod
    def _only_architecture(cls, arguments: dict[str, JsonValue]) -> dict[str, JsonValue]:
        # Model cards often pass this, and it is what happens anyway.
        arguments = {k: v for k, v in arguments.items() if (k, v) != ("num_classes", 0)}
        for key in arguments:
            if key.startswith(_RESERVED_TIMM_ARGS):
                raise ValueError(f"remove {key}: candor-registry sets it")
        return arguments

    def changed(self) -> dict[str, JsonValue]:
        """Return those that differ from the defaults, so a new one changes no stored identity."""
        return self.model_dump(
            mode="json", include=set(EncoderSettings.model_fields), exclude_defaults=True
        )


class Candidate(EncoderSettings):
    """An encoder to evaluate, with its settings and with what is known of its training."""

    encoder: Text
    name: Annotated[Text, Field(max_length=100, pattern=r"^[^\x00-\x1f]*$")] | None = None
    """For display only."""
    training_patients: Literal["none"] | Path | None = None
    """A file of their ids, or "none" to declare that it was trained on no patient of the data."""
    key: Text | None = None
    """For a file of vectors: the label table's column that holds the ids to match them by."""
    of: Text | None = None
    """For a file of vectors: the registered version that computed them."""
    released: Day | None = None
    objective: Text | None = None
    """This and `released` are for `diagnose` alone."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"encoder": str(value)} if isinstance(value, str | Path) else value

    @field_validator("training_patients", mode="before")
    @classmethod
    def _not_blank(cls, file: Any) -> Any:
        """An empty key must not switch the check off."""
        if not isinstance(file, str | Path) or not str(file).strip():
            raise ValueError("give the path of a file that lists the ids, or `none`")
        return "none" if isinstance(file, str) and file.strip().casefold() == "none" else file

    @model_validator(mode="after")
    def _keys_are_for_files(self) -> Self:
        if (self.key or self.of) and self.is_in_mlflow:
            raise ValueError("`key` and `of` are for a file of vectors, so name that as `encoder`")
        return self

    @property
    def training_list(self) -> Path | None:
        """The file that lists its training patients, if there is one."""
        return self.training_patients if isinstance(self.training_patients, Path) else None

    @property
    def kind(self) -> CandidateKind:
        """What ``encoder`` names. `embedding.source` says what each kind can do."""
        if _LOGGED_MODEL.fullmatch(self.encoder):
            return "logged"
        if self.encoder.startswith("models:/"):
            return "version"
        return "precomputed" if self.key or self.of or names_vectors(self.encoder) else "checkpoint"

    @property
    def is_in_mlflow(self) -> bool:
        """Whether it is a registered version or a logged model, whose files MLflow holds."""
        return self.kind in ("version", "logged")

    @property
    def settings(self) -> EncoderSettings:
        return EncoderSettings.model_validate(self.changed())

    @property
    def gives_settings(self) -> bool:
        """Whether any setting is written out, even at its default."""
        return not self.model_fields_set.isdisjoint(EncoderSettings.model_fields)

    @property
    def label(self) -> str:
        return display_name(self.encoder, self.changed(), self.name)

    def as_configured(self, entries: Sequence["Candidate"]) -> list["Candidate"]:
        """Return the config's entries for this encoder, so that naming it keeps their settings."""
        same = [entry for entry in entries if self._is_same_encoder(entry)]
        other_revisions = [
            entry.model_copy(update={"encoder": self.encoder})
            for entry in entries
            if not self.is_in_mlflow and self._repository == entry._repository
        ]
        return same or other_revisions or [self]

    @property
    def _repository(self) -> str:
        return self.encoder.partition("@")[0].casefold()

    def _is_same_encoder(self, other: "Candidate") -> bool:
        mine, theirs = (Path(each.encoder).expanduser() for each in (self, other))
        if mine.exists() or theirs.exists():
            return mine.resolve() == theirs.resolve()
        if self.is_in_mlflow or "@" in self.encoder:
            return self.encoder == other.encoder
        return self.encoder.casefold() == other.encoder.casefold()

    def relative_to(self, folder: Path) -> "Candidate":
        """Return the candidate with its paths starting from ``folder``."""
        path = folder / Path(self.encoder).expanduser()
        is_local = self.kind == "precomputed" or self.encoder.startswith(".") or path.is_dir()
        update: dict[str, Any] = (
            {"encoder": str(path)} if is_local and not is_url(self.encoder) else {}
        )
        if self.training_list:
            update["training_patients"] = folder / self.training_list.expanduser()
        return self.model_copy(update=update)


class ModuleCandidate(Candidate):
    """A module in memory. Nothing identifies its code, so it is neither cached nor stored."""

    module: Any = Field(repr=False)
    transform: Callable[[Any], Any] = Field(repr=False)

    @property
    def kind(self) -> CandidateKind:
        return "module"


def display_name(encoder: str, settings: Mapping[str, object], name: str | None = None) -> str:
    """Return the name that the user gave, or else the encoder with its settings."""

    def brief(value: object) -> str:
        return str(value) if len(str(value)) <= 40 else f"{str(value)[:36]}..."

    changed = ", ".join(f"{key}: {brief(value)}" for key, value in settings.items())
    return name or (f"{encoder} ({changed})" if changed else encoder)
