"""The waiver: an admin's exception to a block."""

from datetime import date
from typing import Any

from pydantic import AwareDatetime, Field

from candor_registry.gate.schema.documents import Document, Scope, StrictModel
from candor_registry.gate.schema.record import Files


class VersionName(StrictModel):
    """A registered model's name, and the number of one of its versions."""

    model: str
    number: str

    @property
    def uri(self) -> str:
        return f"models:/{self.model}/{self.number}"


class Waiver(Document):
    """Lets one ``finding`` of a version pass, or with None the whole version.

    It holds through the day ``until``, in UTC, and only for the ``files`` that it was issued for.
    On a copy, it holds only while the version that it was ``issued_on`` still has it.
    """

    kind = "waiver"
    newest_schema = 2

    finding: str | None
    reason: str = Field(min_length=1)
    until: date
    files: Files
    issued_at: AwareDatetime
    issued_on: VersionName | None = None
    """None in format 1."""

    def fields(self) -> dict[str, Any]:
        """Return its JSON in the oldest format that holds it."""
        fields = super().fields()
        if self.issued_on is None:
            del fields["issued_on"]
        else:
            fields["schema"] = 2
        return fields

    def includes(self, other: "Waiver") -> bool:
        """Return whether it waives the same thing as the other, for at least as long."""
        is_alike = (self.finding, self.files) == (other.finding, other.files)
        return is_alike and self.until >= other.until

    def covers(self, scope: Scope) -> bool:
        return self.finding is None or Scope(self.finding) == scope

    @property
    def subject(self) -> str:
        return "the whole version" if self.finding is None else self.finding
