"""Policies, records and waivers as versioned JSON."""

from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from candor_registry._utils.stored_json import BadDocumentError as BadDocumentError
from candor_registry._utils.stored_json import NewerFormatError as NewerFormatError
from candor_registry._utils.stored_json import parse_json, validated

SCHEMA = 1
POLICY_SCHEMA = 3
"""The newest format of a policy. Each is written in the oldest one that holds its keys."""
SIGNATURE_FIELD = "signature"

Count = Annotated[int, Field(ge=0, le=10**12)]


class Scope(NamedTuple):
    """What the gate judges: a finding in one subgroup of the rows, or in all of them (None)."""

    finding: str
    subgroup: str | None = None

    def __str__(self) -> str:
        return self.finding if self.subgroup is None else f"{self.finding} in {self.subgroup}"


class StrictModel(BaseModel):
    """Plain, immutable data. An unknown field might tighten the gate, so it is refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Document(StrictModel):
    """What is stored as JSON with a format number, and may be signed."""

    kind: ClassVar[str]
    newest_schema: ClassVar[int] = SCHEMA

    def fields(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **self.model_dump(mode="json")}

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        body = {key: fields[key] for key in fields.keys() - {"schema", SIGNATURE_FIELD}}
        return validated(cls, body, cls.kind)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a document without checking its signature."""
        return cls.from_fields(parse_json(text, cls.kind, cls.newest_schema))
