"""The history entry, and how it is stored.

A model's history lies beside it in the registry, as what MLflow calls a prompt, with one version
for each entry. So MLflow numbers the entries, stores each in one write, and leaves them out of
every read of the model, and of its lists of models and versions.
"""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from candor_registry._utils.stored_json import BadDocumentError
from candor_registry.gate.schema.documents import Count, Document
from candor_registry.gate.schema.record import LATEST

LINK = "candor.history"
"""The model's tag that names its history, which keeps its name when the model is renamed."""
APPEND = "candor.history.append"
"""The guarded server takes a write to this tag of the model as a new entry, and stores no tag."""
ENTRY = "candor.entry"
SUBJECT = "candor.subject"
DESCRIPTION = "The history of a model, kept by candor-registry. Read it with `history --model`."

_PREFIX = "candor-history."
_DOCUMENT = "candor.document."
# Even at four bytes a character, a part fits in a tag on MySQL.
_PART_LENGTH = 16_000
_SIGNATURE = re.compile(r'(,"signature":\{"key":"\w*","value":"[\w+/=]*"\})+(?=\}\Z)')

Action = Literal[
    "policy",
    "evaluation",
    "record_removed",
    "waiver",
    "waiver_withdrawn",
    "alias",
    "alias_removed",
    "stage",
    "copy",
    "copy_sent",
    "version_deleted",
    "resigned",
]
Via = Literal["command", "server", "found"]
EntryNumber = Annotated[int, Field(ge=1, le=10**9)]


class Entry(Document):
    """One change to a model. It names its documents by their digests, and is stored with them.

    Attributes:
        history: The history that it belongs to, so that it counts in no other.
        model: What the model was called at the time.
        via: Who wrote it. "found" notes a state that had come about without an entry.
        changes: The new value of each thing that it changed. None means removed.
        name: The alias, the stage, or the waiver's tag.
        previous: The version that held the alias before, or the version's earlier stage.
        other: The URI of a copy's original, or of the copy that was sent.
        waiver: The waiver that was issued or withdrawn.
        waivers: The waivers that the ``verdict`` counted.
        folder: Where the run's artifacts keep this evaluation's result and report.
        follows: The digests of the entries before it that no earlier entry names, by number.
    """

    kind = "history entry"

    history: str
    model: str
    action: Action
    at: Annotated[AwareDatetime, Field(lt=LATEST)]
    via: Via
    by: str | None = None
    changes: dict[str, str | None] = Field(default_factory=dict)
    version: str | None = None
    name: str | None = None
    previous: str | None = None
    other: str | None = None
    policy: str | None = None
    record: str | None = None
    waiver: str | None = None
    waivers: tuple[str, ...] = ()
    verdict: Literal["pass", "blocked"] | None = None
    reasons: tuple[str, ...] = ()
    caveats: dict[str, str] = Field(default_factory=dict)
    tries: Count | None = None
    run_id: str | None = None
    folder: str | None = None
    follows: dict[EntryNumber, str] = Field(default_factory=dict)

    @property
    def documents(self) -> list[str]:
        return list(filter(None, (self.policy, self.record, self.waiver, *self.waivers)))

    @property
    def needs_admin(self) -> bool:
        """Whether it reports something that only an admin key can do."""
        return self.via == "command" and self.action in ("policy", "waiver")

    @property
    def needs_key(self) -> bool:
        """Whether the command that wrote it cannot have run without a key, where keys are used."""
        is_stored = self.action == "evaluation" and self.version is not None
        return self.needs_admin or (self.via == "command" and is_stored)

    def repeats(self, other: "Entry") -> bool:
        """Return whether both report the same change, whoever wrote them."""
        return (self.action, self.changes) == (other.action, other.changes)


@dataclass(frozen=True)
class StoredEntry:
    """An entry as the registry holds it, not yet read or verified."""

    number: int
    tags: Mapping[str, str]

    @property
    def text(self) -> str:
        return self.tags.get(ENTRY, "")

    @property
    def digest(self) -> str:
        return _digest(self.text)

    def document(self, digest: str) -> str:
        """Return one of its documents. Raise `BadDocumentError` if that is missing or edited."""
        keys = (_part_key(digest, index) for index in range(len(self.tags)))
        text = "".join(self.tags.get(key, "") for key in keys)
        if document_digest(text) != digest:
            raise BadDocumentError("A document that it rests on is missing or was edited.")
        return text


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _part_key(digest: str, index: int) -> str:
    return f"{_DOCUMENT}{digest}.{index}"


def part_keys(digests: Iterable[str], indices: range) -> list[str]:
    """Return the tags that would hold these parts of each document."""
    return [_part_key(digest, index) for digest in digests for index in indices]


@lru_cache(maxsize=16)
def document_digest(text: str) -> str:
    """Return the digest of a stored document. It stays the same when another key signs it."""
    return _digest(_SIGNATURE.sub("", text))


def subject_key(subject: str) -> str:
    """Return the tag by which the entries that changed one thing are found."""
    return f"{SUBJECT}.{_digest(subject)}"


def entry_tags(text: str, subjects: Iterable[str], documents: Iterable[str]) -> dict[str, str]:
    """Return the tags that store an entry's JSON with its documents.

    Those lose their own signatures, so that nobody can take an old pass from here and put it back.
    """
    stored = {ENTRY: text} | dict.fromkeys(map(subject_key, subjects), "changed")
    for document in (_SIGNATURE.sub("", each) for each in documents):
        stored |= _parts(document, _PART_LENGTH)
    return stored


def with_parts_of(length: int, tags: Mapping[str, str]) -> dict[str, str]:
    """Return an entry's tags with each document cut anew, for a registry with shorter tags."""
    if length >= _PART_LENGTH:
        return dict(tags)
    stored = {key: value for key, value in tags.items() if not key.startswith(_DOCUMENT)}
    for digest in dict.fromkeys(key.split(".")[2] for key in tags if key not in stored):
        stored |= _parts(StoredEntry(0, tags).document(digest), length)
    return stored


def _parts(document: str, length: int) -> dict[str, str]:
    digest, starts = document_digest(document), range(0, len(document), length)
    return {_part_key(digest, n): document[at : at + length] for n, at in enumerate(starts)}


def is_history(name: str) -> bool:
    """Return whether this is the name of a history."""
    return name.casefold().startswith(_PREFIX)


def history_name(model: str, created: int, model_tags: Mapping[str, str]) -> str:
    """Return the name of a model's history. ``created`` is the model's time stamp in MLflow.

    A model that is created again under its name, or with another's tags, gets a history of its own.
    """
    linked = model_tags.get(LINK, "")
    if re.fullmatch(rf"{re.escape(_PREFIX)}[\w.-]+\.{created}", linked, re.ASCII):
        return linked
    plain = re.sub(r"[^\w.-]", "_", model, flags=re.ASCII)
    return f"{_PREFIX}{plain[:200]}.{created}"
