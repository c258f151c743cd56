"""The names of models, versions and aliases."""

import re

from candor_registry.errors import InputError

PROMOTED_STAGES = ("Staging", "Production")

_VERSION_URI = re.compile(r"models:/(?P<name>[^/]+?)(/(?P<number>[^/]+)|@(?P<alias>[^/@]+))")


def check_model_name(name: str) -> str:
    # Besides what MLflow refuses, "@" and "?" would end the name in models:/name@alias.
    if re.search(r"[/:@?\x00-\x1f]", name) or name.strip() in ("", ".", "..") or len(name) > 256:
        raise InputError(f"{name!r} cannot name a model. Leave out / : @ and ?.")
    return name


def check_alias(alias: str) -> None:
    if not re.fullmatch(r"[\w-]{1,255}", alias) or re.fullmatch(r"(?i:latest)|[vV]\d+", alias):
        raise InputError(
            f"{alias!r} cannot be an alias. Use letters, digits, - and _, "
            "but not `latest` or a name like v2."
        )


def parse_version_uri(uri: str) -> re.Match[str]:
    """Match a version's URI, with the groups ``name``, and ``number`` or ``alias``."""
    match = _VERSION_URI.fullmatch(uri)
    if match is None:
        raise InputError(
            f"{uri!r} does not name a version. Write models:/NAME/NUMBER or models:/NAME@ALIAS."
        )
    return match


def is_copy(source: str) -> bool:
    """Return whether a version with this source is a copy of another version."""
    return _VERSION_URI.fullmatch(source) is not None


def model_named_in(uri: str) -> str:
    return parse_version_uri(uri)["name"]
