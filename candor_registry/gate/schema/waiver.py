"""A waiver lets one finding of one version through, or the whole version, until a date."""

from datetime import date

from pydantic import AwareDatetime, Field

from candor_registry.gate.schema.documents import Document
from candor_registry.gate.schema.record import Files


class Waiver(Document):
    kind = "waiver"

    finding: str | None
    """None waives the whole version."""
    reason: str = Field(min_length=1)
    until: date
    """The last day on which it holds, in UTC."""
    files: Files
    issued_at: AwareDatetime

    @property
    def subject(self) -> str:
        return "the whole version" if self.finding is None else self.finding
