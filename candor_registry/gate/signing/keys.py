"""Ed25519 keys, their roles and their one-line text form."""

import base64
import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self, cast, get_args

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from candor_registry._utils.text_encoding import encodings_of
from candor_registry.errors import InputError

Role = Literal["admin", "score"]

_PRIVATE = "candor-private-key"
_PUBLIC = "candor-public-key"
_FORMAT = "1"
_KEY_BYTES = 32
_FILE_BYTES = 1 << 20


def _encode(label: str, role: Role, raw: bytes) -> str:
    return f"{label}:{_FORMAT}:{role}:{base64.b64encode(raw).decode()}"


def _decode(text: str, label: str, where: str) -> tuple[Role, bytes]:
    """Return a key's role and bytes. Errors never quote ``text``, since it may be a secret."""
    parts = text.strip().split(":")
    wanted = "candor.key" if label == _PRIVATE else "candor.pub"
    not_a_key = InputError(
        f"{where} does not hold a key of the right kind. It takes what "
        f"`candor-registry keygen` writes to {wanted}."
    )
    if parts[0] != label or len(parts) < 2:
        raise not_a_key
    if parts[1].isdecimal() and parts[1] != _FORMAT:
        raise InputError(f"{where} holds a key in a newer format. Upgrade candor-registry.")
    if len(parts) != 4 or parts[1] != _FORMAT or parts[2] not in get_args(Role):
        raise not_a_key
    try:
        raw = base64.b64decode(parts[3], validate=True)
    except ValueError:
        raise not_a_key from None
    if len(raw) != _KEY_BYTES:
        raise not_a_key
    return cast(Role, parts[2]), raw


def _read(path: str, variable: str) -> str:
    try:
        with Path(path).expanduser().open("rb") as file:
            raw = file.read(_FILE_BYTES + 1)
    except (OSError, ValueError, RuntimeError) as error:
        # Not the path: a mangled key would be taken for one.
        cause = getattr(error, "strerror", None) or "not a path"
        raise InputError(f"The file that {variable} names cannot be read ({cause}).") from None
    if len(raw) > _FILE_BYTES:
        raise InputError(f"The file that {variable} names is over 1 MB, so it is no file of keys.")
    # A key is ASCII, so only a comment can hold what this replaces.
    return raw.decode(encodings_of(raw)[0], errors="replace")


@dataclass(frozen=True)
class PublicKey:
    """Verifies signatures. The role "admin" may sign any document, and "score" only records."""

    role: Role
    raw: bytes

    @property
    def id(self) -> str:
        return hashlib.sha256(self.raw).hexdigest()[:16]

    def may_sign(self, kind: str) -> bool:
        return self.role == "admin" or kind in ("record", "training check", "history entry")

    def verifies(self, signature: str, message: bytes) -> bool:
        try:
            key = Ed25519PublicKey.from_public_bytes(self.raw)
            key.verify(base64.b64decode(signature, validate=True), message)
        except (InvalidSignature, ValueError):
            return False
        return True

    def text(self) -> str:
        return _encode(_PUBLIC, self.role, self.raw)


@dataclass(frozen=True)
class PrivateKey:
    """The secret half of a key pair, which signs documents."""

    role: Role
    raw: bytes = field(repr=False)

    @classmethod
    def generate(cls, role: Role) -> Self:
        return cls(role, Ed25519PrivateKey.generate().private_bytes_raw())

    @classmethod
    def load(cls, key_or_path: str, variable: str) -> Self:
        inline = key_or_path.strip().startswith((_PRIVATE, _PUBLIC))
        return cls(
            *_decode(key_or_path if inline else _read(key_or_path, variable), _PRIVATE, variable)
        )

    @property
    def public(self) -> PublicKey:
        key = Ed25519PrivateKey.from_private_bytes(self.raw).public_key()
        return PublicKey(self.role, key.public_bytes_raw())

    def sign(self, message: bytes) -> str:
        signature = Ed25519PrivateKey.from_private_bytes(self.raw).sign(message)
        return base64.b64encode(signature).decode()

    def text(self) -> str:
        return _encode(_PRIVATE, self.role, self.raw)


def load_public_keys(path: str, variable: str) -> tuple[PublicKey, ...]:
    """Read a file of public keys, one a line, where ``#`` starts a comment."""
    lines = (line.partition("#")[0].strip() for line in _read(path, variable).splitlines())
    keys = {
        PublicKey(*_decode(line, _PUBLIC, f"Line {number} of {variable}"))
        for number, line in enumerate(lines, start=1)
        if line
    }
    if not keys:
        raise InputError(f"The file that {variable} names holds no key. Add a candor.pub to it.")
    if len({key.id for key in keys}) < len(keys):
        raise InputError(f"{variable} lists one key under two roles. Keep one of the lines.")
    return tuple(sorted(keys, key=lambda key: key.id))
