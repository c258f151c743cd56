"""Whose signatures count, which models are protected, and how documents are signed."""

import json
import os
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Self, TypeVar, cast

from candor_registry._utils.digests import canonical_json
from candor_registry._utils.stored_json import BadDocumentError, parse_json
from candor_registry.errors import InputError
from candor_registry.gate.schema.documents import SIGNATURE_FIELD, Document
from candor_registry.gate.signing.keys import PrivateKey, PublicKey, load_public_keys

TRUSTED_KEYS = "CANDOR_TRUSTED_KEYS"
SIGNING_KEY = "CANDOR_SIGNING_KEY"
PROTECTED_MODELS = "CANDOR_PROTECTED_MODELS"

D = TypeVar("D", bound=Document)


def _signed_bytes(kind: str, fields: dict[str, Any]) -> bytes:
    """Return what is signed. It starts with the kind, so a signature holds for that kind only."""
    body = {key: value for key, value in fields.items() if key != SIGNATURE_FIELD}
    return f"candor {kind}\n{canonical_json(body)}".encode()


def signer_id(text: str) -> object:
    """Return the id of the key that a readable document names as its signer, or None."""
    signature = json.loads(text).get(SIGNATURE_FIELD)
    return signature.get("key") if isinstance(signature, dict) else None


@dataclass(frozen=True)
class Trust:
    """Whose signatures count, and which models are protected.

    With ``keys``, a document counts only if one of them signed it; without, none is checked.
    A model that matches a ``protected`` pattern, such as ``prod-*``, cannot be deleted or renamed,
    and promotes nothing without a policy.
    """

    keys: tuple[PublicKey, ...] = ()
    protected: tuple[str, ...] = ()

    @classmethod
    def from_environment(cls) -> Self:
        path = os.environ.get(TRUSTED_KEYS)
        if path is not None and not path.strip():
            # A secret that failed to mount must not lower the level of trust.
            raise InputError(f"{TRUSTED_KEYS} is set but empty. Name a file of keys, or unset it.")
        patterns = (pattern.strip() for pattern in os.environ.get(PROTECTED_MODELS, "").split(","))
        return cls(
            keys=load_public_keys(path, TRUSTED_KEYS) if path else (),
            protected=tuple(filter(None, patterns)),
        )

    def protects(self, model: str) -> bool:
        # Some databases match names without case or trailing spaces.
        name = model.strip().casefold()
        return any(fnmatchcase(name, pattern.casefold()) for pattern in self.protected)

    def open(self, document: type[D], text: str) -> D:
        """Read a document, and refuse it if keys are trusted and none of them signed it."""
        return cast(D, _opened(self.keys, document, text))

    def named_key(self, text: str) -> PublicKey | None:
        """Return the trusted key that a readable document names as its signer, unverified."""
        return next((key for key in self.keys if key.id == signer_id(text)), None)


@lru_cache(maxsize=64)
def _opened(keys: tuple[PublicKey, ...], document: type[Document], text: str) -> Document:
    """Read and verify a text once, since one promotion asks for the same policy many times."""
    fields = parse_json(text, document.kind, document.newest_schema)
    if keys:
        _verify(keys, document.kind, fields)
    return document.from_fields(fields)


def _verify(keys: tuple[PublicKey, ...], kind: str, fields: dict[str, Any]) -> None:
    signature = fields.get(SIGNATURE_FIELD)
    if not isinstance(signature, dict):
        raise BadDocumentError(f"The {kind} is not signed.")
    key = next((key for key in keys if key.id == signature.get("key")), None)
    if key is None:
        raise BadDocumentError(f"The {kind} is signed by a key that is not trusted.")
    if not key.verifies(str(signature.get("value")), _signed_bytes(kind, fields)):
        raise BadDocumentError(f"The {kind} was changed after it was signed.")
    if not key.may_sign(kind):
        raise BadDocumentError(f"The {kind} is signed by a key that may sign only records.")


@dataclass(frozen=True)
class Signer:
    """Writes documents as JSON, signed if it has a key."""

    key: PrivateKey | None = None

    @classmethod
    def from_environment(cls) -> Self:
        value = os.environ.get(SIGNING_KEY, "").strip()
        return cls(PrivateKey.load(value, SIGNING_KEY) if value else None)

    def check(self, kind: str, trust: Trust) -> None:
        """Fail now, before any work is done, if such a document would not be trusted."""
        if self.key is None:
            if trust.keys:
                raise InputError(f"A {kind} must be signed here. Set {SIGNING_KEY}.")
            return
        public = self.key.public
        listed = next((key for key in trust.keys if key.id == public.id), None)
        if trust.keys and listed is None:
            raise InputError(
                f"The key in {SIGNING_KEY} ({public.id}) is not trusted. "
                f"Add its candor.pub to the file that {TRUSTED_KEYS} names."
            )
        if not (listed or public).may_sign(kind):
            command = "register" if kind == "policy" else "waive"
            raise InputError(
                f"The key in {SIGNING_KEY} signs only records, not a {kind}. "
                f"Run `candor-registry {command}` with an admin key."
            )

    def has_signed(self, text: str) -> bool:
        """Return whether this key signed a readable document. Without a key, always True."""
        return self.key is None or signer_id(text) == self.key.public.id

    def dump(self, document: Document) -> str:
        fields = document.fields()
        if self.key is not None:
            fields[SIGNATURE_FIELD] = {
                "key": self.key.public.id,
                "value": self.key.sign(_signed_bytes(document.kind, fields)),
            }
        return json.dumps(fields, separators=(",", ":"), ensure_ascii=False)
