"""The changes that a history records, and those that would bring about a model's present state."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from candor_registry._utils.stored_json import BadDocumentError
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.history import Action, document_digest
from candor_registry.gate.schema.names import PROMOTED_STAGES

NO_STAGE = "None"


@dataclass(frozen=True)
class Change:
    """What happened. The fields mean what they do in an `Entry`, but ``waiver`` is its text."""

    action: Action
    changes: Mapping[str, str | None] = field(default_factory=dict)
    version: str | None = None
    name: str | None = None
    previous: str | None = None
    other: str | None = None
    waiver: str | None = None
    run_id: str | None = None
    folder: str | None = None


def policy_text(model_tags: Mapping[str, str]) -> str | None:
    """Return the JSON of the model's policy, or None if it has none or has lost a part."""
    with suppress(BadDocumentError):
        return tags.policy_text(model_tags)
    return None


def is_document(key: str) -> bool:
    """Return whether a version's tag holds its record or a waiver."""
    return key == tags.RECORD or tags.is_under(key, tags.WAIVER)


def policy_set(model_tags: Mapping[str, str]) -> Change:
    text = policy_text(model_tags)
    return Change("policy", {"policy": text and document_digest(text)})


def document_set(number: str, key: str, text: str | None, before: str | None = None) -> Change:
    """Return the change of a version's record or waiver to ``text``, or with None its removal."""
    changes = {f"{number}/{key}": document_digest(text) if text else None}
    if key == tags.RECORD:
        return Change("evaluation" if text else "record_removed", changes, number)
    action: Action = "waiver" if text else "waiver_withdrawn"
    return Change(action, changes, number, key, waiver=text or before)


def documents_of(number: str, version_tags: Mapping[str, str]) -> list[Change]:
    """Return the changes that gave a version its record and its waivers."""
    keys = sorted(filter(is_document, version_tags))
    return [document_set(number, key, version_tags[key]) for key in keys]


def alias_set(alias: str, number: str | None, previous: str | None = None) -> Change:
    """Return the move of an alias to a version, or with None its removal."""
    changes = {f"@{alias}": number}
    if number is None:
        return Change("alias_removed", changes, previous, alias)
    return Change("alias", changes, number, alias, previous)


def stage_set(number: str, stage: str | None, previous: str | None = None) -> Change:
    stage = stage or NO_STAGE
    changes = {f"{number}/stage": None if stage == NO_STAGE else stage}
    return Change("stage", changes, number, stage, previous)


def copy_made(number: str, version_tags: Mapping[str, str], original: str) -> Change:
    """Return the arrival of a copy, with the record and the waivers that it brings."""
    changes: dict[str, str | None] = {f"{number}/original": original}
    for each in documents_of(number, version_tags):
        changes |= each.changes
    return Change("copy", changes, number, other=original)


def copy_sent(number: str, copy: str) -> Change:
    return Change("copy_sent", {f"{number}/copy": copy}, number, other=copy)


def version_deleted(number: str) -> Change:
    return Change("version_deleted", {f"{number}/deleted": "yes"}, number)


def state_of(
    number: str,
    version_tags: Mapping[str, str],
    aliases: Mapping[str, str],
    stage: str | None,
    keys: Iterable[str] = (),
) -> list[Change]:
    """Return the changes that would leave a version as it is, also as to the tags ``keys``."""
    return [
        *documents_of(number, version_tags),
        *(document_set(number, key, None) for key in keys if key not in version_tags),
        *(alias_set(alias, number) for alias, held in aliases.items() if held == number),
        *([stage_set(number, stage)] if stage in PROMOTED_STAGES else ()),
    ]
