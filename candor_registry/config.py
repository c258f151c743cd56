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
    model_validator,
)

from candor_registry._utils.settings import Settings, Text, as_list
from candor_registry._utils.yaml_file import read_yaml
from candor_registry.data.set_settings import SetSettings, findings_by_name
from candor_registry.data.settings import ALL_FINDINGS, UNION_TAG, DataSettings, FindingSource
from candor_registry.encoders.settings import Candidate
from candor_registry.errors import InputError, bulleted, did_you_mean, first_line, quote
from candor_registry.gate.schema.names import check_model_name
from candor_registry.gate.schema.policy import MaxRate, MaxScore, Rule

DEFAULT_FILE = Path("candor.yaml")
_SCHEMA = 1
_SETS = "data[]"  # the key that a list under `data` is moved to
_OF_ONE_SET = ("labels", "images", "boxes")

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
        data: Where the labels and images are, and how to read them. Empty if it was a list.
        test_sets: The entries of ``data``, if that was a list.
        findings: The findings to score, by name.
        candidates: The encoders to evaluate.
        gate: The rule that decides whether a candidate passes.
    """

    format: int = Field(_SCHEMA, alias="schema", ge=1, le=_SCHEMA)
    model: Annotated[Text, AfterValidator(check_model_name)] | None = None
    data: DataSettings = DataSettings()
    test_sets: tuple[SetSettings, ...] = Field((), alias=_SETS)
    findings: dict[Text, FindingSettings] = Field(default_factory=dict)
    candidates: Annotated[tuple[Candidate, ...], BeforeValidator(as_list)] = ()
    gate: Rule = Rule()
    _from_all: bool = False
    _absent: tuple[Candidate, ...] = ()

    @property
    def findings_are_from_all(self) -> bool:
        """Whether `all` chose the findings among all columns, and has been spelt out since."""
        return self._from_all

    def with_all_spelt_out(
        self, findings: Mapping[str, FindingSettings], *, from_all: bool
    ) -> Self:
        """Return a copy with these findings, which `all` may have chosen among all columns."""
        config = self.model_copy(update={"findings": dict(findings)})
        config._from_all = from_all
        return config

    @model_validator(mode="before")
    @classmethod
    def _data_as_a_list(cls, content: Any) -> Any:
        sets = content.get("data") if isinstance(content, Mapping) else None
        return {**content, "data": {}, _SETS: sets} if isinstance(sets, list | tuple) else content

    @field_validator("test_sets")
    @classmethod
    def _each_is_named_once(cls, sets: tuple[SetSettings, ...]) -> tuple[SetSettings, ...]:
        if not sets:
            raise ValueError("the list has no test set")
        names = [each.name.casefold() for each in sets]
        for each in sets:
            if names.count(each.name.casefold()) > 1:
                raise ValueError(f"two test sets are named {each.name}")
            if each.labels is None:
                raise ValueError(f"test set {each.name} has no `labels`")
        return sets

    @field_validator("data", "gate", mode="before")
    @classmethod
    def _empty_section(cls, section: Any) -> Any:
        return {} if section is None else section

    @field_validator("findings", mode="before")
    @classmethod
    def _findings_by_name(cls, findings: Any) -> Any:
        return findings_by_name(findings)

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
            sets = tuple(each.relative_to(file.parent) for each in config.test_sets)
        except RuntimeError as error:
            raise InputError(
                f"A path in {file} starts with ~ and an unknown user. Write ~/ for your own home."
            ) from error
        except OSError as error:
            raise InputError(f"A path in {file} cannot be used: {error.strerror}.") from error
        return config.model_copy(update={"data": data, "test_sets": sets, "candidates": candidates})

    def overridden(self, flags: Mapping[str, Any]) -> Self:
        """Lay a mapping over this config. Findings and candidates in both keep their settings.

        Keys of ``data`` apply to every test set, and a list of test sets replaces the data.
        """
        given = self.parse(flags, "The command line")
        update = given.given()
        if not given.test_sets and self.test_sets:
            update["data"] = self.data
            update["test_sets"] = tuple(_set_overridden(each, given) for each in self.test_sets)
        elif not given.test_sets:
            update["data"] = self.data.model_copy(update=_data_update(self.data, given))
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


def _data_update(data: DataSettings, given: Config) -> dict[str, Any]:
    update = given.data.given()
    if "subgroups" in update:  # added to the file's, which keep their bins
        named = set(map(str.casefold, data.subgroups))
        added = {k: v for k, v in update["subgroups"].items() if k.casefold() not in named}
        update["subgroups"] = data.subgroups | added
    return update


def _set_overridden(test_set: SetSettings, given: Config) -> SetSettings:
    update = _data_update(test_set, given)
    for key in update.keys() & _OF_ONE_SET:
        raise InputError(
            f"--{key} is for one test set, but the config's `data` is a list. Set `{key}` under "
            "the set that it is for, or name another config with --config."
        )
    if given.findings and ALL_FINDINGS not in given.findings:
        kept = {ALL_FINDINGS, *map(str.casefold, given.findings)}
        update["findings"] = {n: s for n, s in test_set.findings.items() if n.casefold() in kept}
    return test_set.model_copy(update=update)


def _section_at(place: tuple[int | str, ...]) -> type[Settings]:
    """Return the class that reads the mapping at this place in the config."""

    def settings_in(annotation: Any) -> type[Settings] | None:
        if isinstance(annotation, type) and issubclass(annotation, Settings):
            return annotation
        return next(filter(None, map(settings_in, get_args(annotation))), None)

    section: type[Settings] = Config
    for part in place:
        if field := section.model_fields.get("test_sets" if part == _SETS else str(part)):
            section = settings_in(field.annotation) or section
    return section


def _describe(problem: Mapping[str, Any]) -> str:
    place = tuple(part for part in problem["loc"] if not str(part).startswith(UNION_TAG))
    where = ".".join("data" if part == _SETS else str(part) for part in place)
    if place in (("data", "name"), ("data", "findings")):
        return f"{where}: this key is for a test set. Make `data` a list of them."
    if problem["type"] == "extra_forbidden":
        fields = _section_at(place[:-1]).model_fields
        keys = [field.alias or name for name, field in fields.items() if field.alias != _SETS]
        hint = did_you_mean(str(place[-1]), keys) or f" The keys here are: {', '.join(keys)}."
        return f"{where}: unknown key.{hint}"
    if problem["type"] == "value_error":
        return f"{where}: {problem['ctx']['error']}"
    if problem["type"] == "missing":
        return f"{where}: this key is required."
    message = "Input should be a mapping" if problem["type"] == "model_type" else problem["msg"]
    return f"{where}: {message.removeprefix('Input ')}, not {quote(problem['input'])}."
