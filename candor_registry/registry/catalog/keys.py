"""Our tags' keys as Unity Catalog accepts them, which is without dots and hyphens."""

import re

from candor_registry.gate.schema import tags

_PREFIX = "candor_"
_WITH_SUFFIX = (tags.POLICY, tags.WAIVER, tags.SCORE)
# An underscore is escaped only where it would look like the start of an escape.
_REFUSED = re.compile(r"[.-]|_(?=x)")
_ESCAPE = re.compile(r"_x([0-9A-F]{2})_")


def catalog_key(key: str) -> str:
    """Return the key as it is stored, such as candor_score_Mass for candor.score.Mass."""
    if not tags.is_under(key, "candor"):
        return key
    *heads, last = key.split(".", 2)
    return "_".join([*heads, _REFUSED.sub(lambda found: f"_x{ord(found[0]):02X}_", last)])


def our_key(stored: str) -> str:
    """Undo `catalog_key`. A team's own keys stay as they are."""
    for head in _WITH_SUFFIX:
        if stored.startswith(start := f"{catalog_key(head)}_"):
            suffix = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), stored.removeprefix(start))
            return f"{head}.{suffix}"
    return stored.replace("_", ".", 1) if stored.startswith(_PREFIX) else stored


def holds_document(key: str) -> bool:
    """Return whether the tag with this key of ours is stored as a pointer."""
    return any(tags.is_under(key, head) for head in (tags.POLICY, tags.RECORD, tags.WAIVER))
