"""An entry of ``data`` when that is a list: one test set, with its name and its own layout."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, field_validator

from candor_registry._utils.settings import Text, as_list
from candor_registry.data import limits
from candor_registry.data.settings import ALL_FINDINGS, NONE, DataSettings, FindingSource
from candor_registry.errors import quote

_NAME_LENGTH = 30
_GATE_KEYS = ("gate", "max_score", "max_positive_rate")


def findings_by_name(findings: Any) -> Any:
    """Turn a ``findings`` section into a mapping, from a name, a list, or a list of mappings."""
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


class SetSettings(DataSettings):
    """One test set: the keys of ``data``, a ``name``, and where its ``findings`` are.

    A finding that is None is one that this set does not label.
    """

    name: Text
    findings: dict[Text, FindingSource | None] = Field(default_factory=dict)

    @field_validator("name")
    @classmethod
    def _is_short(cls, name: str) -> str:
        if len(name) > _NAME_LENGTH or not name.isprintable():
            raise ValueError(f"name a test set in at most {_NAME_LENGTH} printable characters")
        return name

    @field_validator("findings", mode="before")
    @classmethod
    def _definitions(cls, findings: Any) -> Any:
        by_name = findings_by_name(findings)
        for name, entry in by_name.items() if isinstance(by_name, dict) else ():
            if isinstance(entry, Mapping) and (keys := [k for k in _GATE_KEYS if k in entry]):
                raise ValueError(
                    f"a finding has one rule for all test sets, so move `{keys[0]}` of {name} to "
                    "the `findings` at the top of the config"
                )
            if isinstance(entry, str):
                if entry.casefold() != NONE or name == ALL_FINDINGS:
                    raise ValueError(
                        f"write {name}: {{column: NAME}}, or `{NONE}` for a finding that this "
                        "test set does not label"
                    )
                by_name[name] = None
        return by_name
