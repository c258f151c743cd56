"""`resign`: sign stored documents again with a new key."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from candor_registry.errors import InputError
from candor_registry.gate.facts import StoredFact, facts_in
from candor_registry.gate.history.changes import Change
from candor_registry.gate.schema import tags
from candor_registry.gate.schema.documents import BadDocumentError, Document
from candor_registry.gate.schema.history import Entry
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.record import Record
from candor_registry.gate.schema.waiver import Waiver
from candor_registry.gate.signing.trust import SIGNING_KEY, TRUSTED_KEYS, Signer
from candor_registry.registry.client import Model, Registry
from candor_registry.registry.facts import write_fact
from candor_registry.registry.history.log import history_log
from candor_registry.registry.history.recording import history_writer
from candor_registry.registry.pages.client import refresh_pages
from candor_registry.registry.policies import write_policy


@dataclass(frozen=True)
class Resigned:
    """What became of one policy, fact, record, waiver or history."""

    what: str
    outcome: Literal["signed", "sealed", "current", "needs_admin", "unverified"]
    detail: str = ""


def resign(registry: Registry, names: Sequence[str]) -> Iterator[Resigned]:
    """Sign again each document that a trusted key vouches for, and yield what became of each."""
    signer = Signer.from_environment()
    if signer.key is None or not registry.trust.keys:
        raise InputError(
            f"resign needs the new key in {SIGNING_KEY}, and both the old and the new public keys "
            f"in {TRUSTED_KEYS}."
        )
    signer.check(Record.kind, registry.trust)
    for model in registry.governed_models(names):
        if model.has_policy:
            yield _resign_policy(registry, signer, model)
        for fact in facts_in(model.name, model.tags):
            yield _resign_fact(registry, signer, fact)
        for found in registry.search_versions(model.name):
            for key, text in sorted(found.tags.items()):
                if key == tags.RECORD or tags.is_under(key, tags.WAIVER):
                    yield _resign_tag(registry, signer, model, str(found.version), key, text)
        yield from _resign_history(registry, signer, registry.model(model.name))
        refresh_pages(registry, model.name)


def _resign_history(registry: Registry, signer: Signer, model: Model) -> Iterator[Resigned]:
    """Add an entry under the new key, which vouches for all before it. None is rewritten."""
    if (last := next(history_log(registry, model).newest_first(), None)) is None:
        return
    with suppress(BadDocumentError):
        registry.trust.open(Entry, last.text)
        if signer.has_signed(last.text):
            return
    history_writer(registry, model).add(Change("resigned"))
    yield Resigned(f"the history of {model.name}", "sealed")


def _reason_to_skip(
    registry: Registry, signer: Signer, what: str, kind: str, text: str
) -> Resigned | None:
    if signer.has_signed(text):
        return Resigned(what, "current")
    try:
        signer.check(kind, registry.trust)
    except InputError:
        return Resigned(what, "needs_admin")
    return None


def _resign_policy(registry: Registry, signer: Signer, model: Model) -> Resigned:
    what = f"the policy of {model.name}"
    try:
        policy = model.policy(registry.trust)
    except BadDocumentError as error:
        return Resigned(what, "unverified", str(error))
    assert policy is not None
    text = str(tags.policy_text(model.tags))
    if skipped := _reason_to_skip(registry, signer, what, Policy.kind, text):
        return skipped
    write_policy(registry, signer, policy.model_copy(update={"serial": policy.serial + 1}), model)
    return Resigned(what, "signed")


def _resign_fact(registry: Registry, signer: Signer, stored: StoredFact) -> Resigned:
    what = f"{stored.key} of {stored.model}"
    try:
        fact = stored.open(registry.trust)
    except BadDocumentError as error:
        return Resigned(what, "unverified", str(error))
    if skipped := _reason_to_skip(registry, signer, what, fact.kind, stored.text):
        return skipped
    # Read again, or an evaluation that ran meanwhile would be undone.
    model = registry.model(stored.model)
    if model.tags.get(stored.key) != stored.model_tags[stored.key]:
        return _resign_fact(registry, signer, StoredFact(model.name, stored.key, model.tags))
    write_fact(registry, signer, model, fact)
    return Resigned(what, "signed")


def _resign_tag(
    registry: Registry, signer: Signer, model: Model, number: str, key: str, text: str
) -> Resigned:
    kind: type[Document] = Record if key == tags.RECORD else Waiver
    what = f"{key} of {model.name} version {number}"
    try:
        document = registry.trust.open(kind, text)
    except BadDocumentError as error:
        return Resigned(what, "unverified", str(error))
    files = getattr(document, "files", None)
    if files is None or files.location != registry.version(model.name, number).location:
        return Resigned(what, "unverified", f"The {kind.kind} is for other files.")
    if skipped := _reason_to_skip(registry, signer, what, kind.kind, text):
        return skipped
    registry.set_version_tag(model.name, number, key, signer.dump(document))
    return Resigned(what, "signed")
