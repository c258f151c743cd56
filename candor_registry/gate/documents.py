"""Policies, records and waivers as versioned JSON."""

import json
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from candor_registry.digests import canonical_json
from candor_registry.errors import CandorError, first_line

SCHEMA = 1
POLICY_SCHEMA = 2
"""Only for a policy that sets ``max_positive_rate``, which older releases would not enforce."""
SIGNATURE_FIELD = "signature"


class BadDocumentError(CandorError):
    """A stored document is damaged, too new or not trusted. It never lets a version through."""


class NewerFormatError(BadDocumentError):
    """It must not be overwritten either: a later release may still need it."""


def parse_json(text: str, kind: str, newest: int = SCHEMA) -> dict[str, Any]:
    """The fields of a stored document whose format this release can read."""
    try:
        fields = json.loads(text)
        canonical_json(fields).encode()  # refuses NaN and lone surrogates
    except (ValueError, RecursionError) as error:
        raise BadDocumentError(f"The {kind} is damaged: it is not valid JSON.") from error
    schema = fields.get("schema") if isinstance(fields, dict) else None
    if type(schema) is not int or schema < 1:
        raise BadDocumentError(f"The {kind} is damaged: it names no format version.")
    if schema > newest:
        raise NewerFormatError(
            f"The {kind} has format {schema}, but this release reads up to {newest}. "
            "Upgrade candor-registry."
        )
    return dict(fields)


class Part(BaseModel):
    """Plain, immutable data. An unknown field might tighten the gate, so it is refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Document(Part):
    kind: ClassVar[str]
    newest_schema: ClassVar[int] = SCHEMA

    def fields(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **self.model_dump(mode="json")}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        body = {key: fields[key] for key in fields.keys() - {"schema", SIGNATURE_FIELD}}
        try:
            return cls.model_validate(body)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(str(part) for part in problem["loc"])
            detail = first_line(f"{place}: {problem['msg']}")
            raise BadDocumentError(f"The {cls.kind} is damaged ({detail}).") from error

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read without checking the signature."""
        return cls.from_fields(parse_json(text, cls.kind, cls.newest_schema))
