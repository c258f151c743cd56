"""candor.yaml, and the flags that override it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    field_validator,
)

from candor_registry._utils.settings import Settings, Text, as_list
from candor_registry._utils.yaml_file import read_yaml
from candor_registry.data import limits
from candor_registry.data.settings import ALL_FINDINGS, UNION_TAG, DataSettings, FindingSource
from candor_registry.encoders.settings import Candidate
from candor_registry.errors import InputError, bulleted, did_you_mean, first_line, quote
from candor_registry.gate.schema.names import check_model_name
from candor_registry.gate.schema.policy import MaxRate, MaxScore, Rule

DEFAULT_FILE = Path("candor.yaml")
_SCHEMA = 1

Device = Literal["auto", "cpu", "cuda", "mps"]


class FindingSettings(FindingSource):
    """An entry of ``findings``: how its labels are read, and its own part of the rule."""

    gate: bool | None = None
    max_score: MaxScore | None = None
    max_positive_rate: MaxRate | None = None


class Config(Settings):
    """The contents of a ``candor.yaml``. Make one with `load` or `parse`.

    Attributes:
        model: The registered model in MLflow. Without one, nothing is logged.
        data: Where the labels and images are, and how to read them.
        findings: The findings to score, by name.
        candidates: The encoders to evaluate.
        gate: The rule that decides whether a candidate passes.
    """

    format: int = Field(_SCHEMA, alias="schema", ge=1, le=_SCHEMA)
    model: Annotated[Text, AfterValidator(check_model_name)] | None = None
    data: DataSettings = DataSettings()
    findings: dict[Text, FindingSettings] = Field(default_factory=dict)
    candidates: Annotated[tuple[Candidate, ...], BeforeValidator(as_list)] = ()
    gate: Rule = Rule()
    _from_all: bool = False
    _absent: tuple[Candidate, ...] = ()

    @property
    def findings_are_from_all(self) -> bool:
        """Whether `all` chose the findings among all columns, and has been spelt out since."""
        return self._from_all

    def with_all_spelt_out(self, findings: Mapping[str, FindingSettings]) -> Self:
        """Return a copy with the findings that `all` stands for."""
        config = self.model_copy(update={"findings": dict(findings)})
        config._from_all = self.findings.get(ALL_FINDINGS, FindingSettings()).column is None
        return config

    @field_validator("data", "gate", mode="before")
    @classmethod
    def _empty_section(cls, section: Any) -> Any:
        return {} if section is None else section

    @field_validator("findings", mode="before")
    @classmethod
    def _findings_by_name(cls, findings: Any) -> Any:
        entries = as_list(findings)
        if not isinstance(entries, list | tuple):
            return findings
        by_name: dict[str, Any] = {}
        for entry in entries:
            for key, settings in entry.items() if isinstance(entry, Mapping) else [(entry, None)]:
                name = str(key).strip()
                if key is None or not name.isprintable():
                    raise ValueError(f"{quote(key)} cannot name a finding")
                if name.casefold() in map(str.casefold, by_name):
                    raise ValueError(f"{name} is named twice")
                if len(by_name) == limits.FINDINGS:
                    raise ValueError(f"there are over {limits.FINDINGS:,}, the limit")
                by_name[name] = {} if settings is None else settings
        return by_name

    @classmethod
    def parse(cls, content: Mapping[str, Any], origin: str = "The config") -> Self:
        """Check a mapping. An `InputError` lists all its mistakes, and calls it ``origin``."""
        schema = content.get("schema")
        if isinstance(schema, int) and schema > _SCHEMA:
            raise InputError(f"{origin} is in a newer format ({schema}). Upgrade candor-registry.")
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            problems = [first_line(_describe(problem)) for problem in error.errors()]
            raise InputError(bulleted(f"{origin} cannot be used:", problems)) from None

    @classmethod
    def load(cls, file: Path) -> Self:
        """Read and check a YAML file. Paths in it are relative to the file."""
        config = cls.parse(read_yaml(file), str(file))
        try:
            candidates = tuple(each.relative_to(file.parent) for each in config.candidates)
            data = config.data.relative_to(file.parent)
        except RuntimeError as error:
            raise InputError(
                f"A path in {file} starts with ~ and an unknown user. Write ~/ for your own home."
            ) from error
        except OSError as error:
            raise InputError(f"A path in {file} cannot be used: {error.strerror}.") from error
        return config.model_copy(update={"data": data, "candidates": candidates})

    def overridden(self, flags: Mapping[str, Any]) -> Self:
        """Lay a mapping over this config. Findings and candidates in both keep their settings."""
        given = self.parse(flags, "The command line")
        update = given.given()
        data = given.data.given()
        if "subgroups" in data:  # added to the file's, which keep their bins
            in_file = set(map(str.casefold, self.data.subgroups))
            added = {k: v for k, v in data["subgroups"].items() if k.casefold() not in in_file}
            data["subgroups"] = self.data.subgroups | added
        update["data"] = self.data.model_copy(update=data)
        update["gate"] = self.gate.model_copy(update=given.gate.given())
        if ALL_FINDINGS in given.findings:
            update["findings"] = given.findings | self.findings
        elif given.findings:
            known = {name.casefold(): (name, each) for name, each in self.findings.items()}
            update["findings"] = dict(
                known.get(name.casefold(), (name, each)) for name, each in given.findings.items()
            )
        named = (each for one in given.candidates for each in one.as_configured(self.candidates))
        update["candidates"] = self.candidates
        return self.model_copy(update=update).with_candidates(tuple(named) or self.candidates)

    def with_candidates(self, candidates: tuple[Candidate, ...]) -> Self:
        """Return the config for a run of these candidates. It remembers the `absent_lists`."""
        config = self.model_copy(update={"candidates": candidates})
        entries = (*self._absent, *self.candidates)
        config._absent = tuple(e for e in entries if e.training_patients and e not in candidates)
        return config

    @property
    def absent_lists(self) -> tuple[Candidate, ...]:
        """The file's entries with `training_patients` that are not among the ``candidates``."""
        return self._absent


def _section_at(place: tuple[int | str, ...]) -> type[Settings]:
    """Return the class that reads the mapping at this place in the config."""

    def settings_in(annotation: Any) -> type[Settings] | None:
        if isinstance(annotation, type) and issubclass(annotation, Settings):
            return annotation
        return next(filter(None, map(settings_in, get_args(annotation))), None)

    section: type[Settings] = Config
    for part in place:
        if field := section.model_fields.get(str(part)):
            section = settings_in(field.annotation) or section
    return section


def _describe(problem: Mapping[str, Any]) -> str:
    place = tuple(part for part in problem["loc"] if not str(part).startswith(UNION_TAG))
    where = ".".join(str(part) for part in place)
    if problem["type"] == "extra_forbidden":
        fields = _section_at(place[:-1]).model_fields
        keys = [field.alias or name for name, field in fields.items()]
        hint = did_you_mean(str(place[-1]), keys) or f" The keys here are: {', '.join(keys)}."
        return f"{where}: unknown key.{hint}"
    if problem["type"] == "value_error":
        return f"{where}: {problem['ctx']['error']}"
    if problem["type"] == "missing":
        return f"{where}: this key is required."
    message = "Input should be a mapping" if problem["type"] == "model_type" else problem["msg"]
    return f"{where}: {message.removeprefix('Input ')}, not {quote(problem['input'])}."
