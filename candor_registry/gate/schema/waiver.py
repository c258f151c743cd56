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
    """Lets one ``finding`` of a version pass, or with None all of them.

    With a ``subgroup`` it holds only there. With neither, it waives the whole version.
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
    subgroup: str | None = None
    by: str | None = None
    """Who approved it, in the issuer's own words."""

    def fields(self) -> dict[str, Any]:
        """Return its JSON in the oldest format that holds it."""
        fields = super().fields()
        for name in ("issued_on", "subgroup", "by"):
            if fields[name] is None:
                del fields[name]
            else:
                fields["schema"] = 2
        return fields

    def includes(self, other: "Waiver") -> bool:
        """Return whether it waives the same thing as the other, for at least as long."""
        is_alike = (self.finding, self.subgroup) == (other.finding, other.subgroup)
        return is_alike and self.files == other.files and self.until >= other.until

    def covers(self, scope: Scope) -> bool:
        """Return whether it waives this result. A finding's waiver holds in its subgroups too."""
        return self.finding in (None, scope.finding) and self.subgroup in (None, scope.subgroup)

    @property
    def is_for_whole_version(self) -> bool:
        return self.finding is None and self.subgroup is None

    @property
    def subject(self) -> str:
        if self.is_for_whole_version:
            return "the whole version"
        return str(Scope(self.finding or "every finding", self.subgroup))
