"""The names of our tags, and how a document of any size fits into registered-model tags."""

import hashlib
import json
import re
from collections.abc import Mapping
from functools import lru_cache

from candor_registry._utils.stored_json import BadDocumentError, parse_json
from candor_registry.gate.schema.documents import SCHEMA, Document
from candor_registry.gate.schema.policy import Policy

POLICY = "candor.policy"
RECORD = "candor.record"
WAIVER = "candor.waiver"
FACT = "candor.fact"
SCORE = "candor.score"
VERDICT = "candor.gate"
BLOCKING = "candor.blocking"
CAVEATS = "candor.caveats"
ENCODER = "candor.encoder"
RUN = "candor.run"

MAX_RECORD_LENGTH = 100_000
"""The most characters that MLflow takes in a version's tag."""
MYSQL_TAG_BYTES = 65_535

# PostgreSQL holds 5,000 characters in a registered-model tag.
_PART_LENGTH = 4800
_PART_KEY = re.compile(rf"{re.escape(POLICY)}\.(\d+)-[0-9a-f]+\.\d+")
_PLAIN_KEY = re.compile(r"\w([\w.\- ]{0,148}\w)?")
_MAPPED_KEY = re.compile(r".*--[0-9a-f]{12}")


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def finding_key(finding: str) -> str:
    """Return the finding's name if MLflow takes it in a key, else a stable, distinct stand-in."""
    if _PLAIN_KEY.fullmatch(finding) and not _MAPPED_KEY.fullmatch(finding):
        return finding
    readable = re.sub(r"\W+", "_", finding).strip("_")[:100]
    return f"{readable}--{_short_hash(finding)}"


def score_tag(finding: str) -> str:
    return f"{SCORE}.{finding_key(finding)}"


def waiver_tag(finding: str | None, subgroup: str | None = None) -> str:
    if subgroup is not None:  # a finding's name holds no line break, so no key is used twice
        finding = f"{finding or ''}\n{subgroup}"
    return WAIVER if finding is None else f"{WAIVER}.{finding_key(finding)}"


def is_under(key: str, prefix: str) -> bool:
    return key == prefix or key.startswith(f"{prefix}.")


def split_text(key: str, text: str, label: str = "part") -> dict[str, str]:
    """Return the model tags that store a document under ``key``, in the order to write them in.

    A long one goes into parts under keys of their own, and the last tag names them. So one write
    switches from the old document to the new, and an update that is cut off changes nothing.
    """
    if len(text) <= _PART_LENGTH:
        return {key: text}
    name = f"{label}-{_short_hash(text)}"
    parts = {
        f"{key}.{name}.{index}": text[start : start + _PART_LENGTH]
        for index, start in enumerate(range(0, len(text), _PART_LENGTH))
    }
    return {**parts, key: json.dumps({"schema": SCHEMA, "name": name, "parts": len(parts)})}


@lru_cache(maxsize=16)
def _parts_named(text: str, document: type[Document]) -> tuple[str, object] | None:
    """Return the name and the count of the parts that a tag names, or None if it is whole."""
    head = parse_json(text, document.kind, document.newest_schema)
    return (str(head.get("name")), head["parts"]) if "parts" in head else None


def joined_text(tags: Mapping[str, str], key: str, document: type[Document]) -> str:
    """Return the JSON that `split_text` stored under ``key``."""
    if (parts := _parts_named(tags[key], document)) is None:
        return tags[key]
    name, count = parts
    if isinstance(count, int) and count <= len(tags):
        text = "".join(tags.get(f"{key}.{name}.{index}", "") for index in range(count))
        if name.endswith(f"-{_short_hash(text)}"):
            return text
    raise BadDocumentError(
        f"The {document.kind} is damaged: one of its tags is missing or was edited."
    )


def is_part_in_use(tags: Mapping[str, str], key: str, other: str) -> bool:
    """Return whether the tag ``other`` is a part of the document that is stored under ``key``."""
    name = other.removeprefix(f"{key}.").partition(".")[0]
    return other.startswith(f"{key}.") and f'"{name}"' in tags.get(key, "")


def policy_tags(text: str, serial: int) -> dict[str, str]:
    """Return the tags that store a policy, in the order to write them in."""
    return split_text(POLICY, text, str(serial))


def part_serial(key: str) -> int | None:
    """Return the serial number of the policy that this tag is a part of, if it is one."""
    match = _PART_KEY.fullmatch(key)
    return int(match[1]) if match else None


def policy_text(tags: Mapping[str, str]) -> str | None:
    """Return the JSON of the policy in force, or None where the model has none."""
    return joined_text(tags, POLICY, Policy) if POLICY in tags else None
