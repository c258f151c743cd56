"""The waiver: an admin's exception to a block."""

from datetime import date

from pydantic import AwareDatetime, Field

from candor_registry.gate.schema.documents import Document, Scope
from candor_registry.gate.schema.record import Files


class Waiver(Document):
    """Lets one ``finding`` of a version pass, or with None the whole version.

    It holds through the day ``until``, in UTC, and only for the ``files`` that it was issued for.
    """

    kind = "waiver"

    finding: str | None
    reason: str = Field(min_length=1)
    until: date
    files: Files
    issued_at: AwareDatetime

    def covers(self, scope: Scope) -> bool:
        return self.finding is None or Scope(self.finding) == scope

    @property
    def subject(self) -> str:
        return "the whole version" if self.finding is None else self.finding
