"""One encoder's scores on one data set, whether they come from a version or from a file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from candor_registry.comparison.judgement import Judgement
from candor_registry.comparison.pairing import ComparedFinding, Pairing, subject_of
from candor_registry.encoders.settings import display_name
from candor_registry.gate.decision import Decision
from candor_registry.gate.finding_rule import FindingResult
from candor_registry.gate.messages import reasons
from candor_registry.gate.schema.documents import BadDocumentError
from candor_registry.gate.scoped_reasons import blocking_scopes
from candor_registry.gate.subgroup_tables import failed_scopes
from candor_registry.metric.inputs import Floats


@dataclass(frozen=True, eq=False)
class ComparisonEntry:
    """One candidate's scores, with the residuals for a paired test where they are stored."""

    source: str
    """A version's URI, or a file's name."""
    encoder: str
    revision: str | None
    settings: Mapping[str, Any]
    name: str | None
    verdict: str
    fingerprint: str | None
    findings: Mapping[str, ComparedFinding]
    aliases: tuple[str, ...] = ()
    cohorts: Mapping[str, str] = field(default_factory=dict)
    """Per finding, where it is known, a digest of its patients, sites and labels."""
    residuals: Mapping[str, Floats] = field(default_factory=dict, repr=False)
    unpaired: str | None = None
    """The reason why it has no residuals, if it has none."""
    blocking_subgroups: tuple[str, ...] = ()
    """Where a finding blocks that does not on all cases, as in "Edema in sex=F"."""
    failed_subgroups: tuple[str, ...] = ()
    """Where a gated finding has failed, whether that blocks or not."""
    judgement: Judgement = field(default_factory=Judgement)

    @property
    def label(self) -> str:
        return display_name(self.encoder, self.settings, self.name)

    def with_subgroups(self, findings: Mapping[str, FindingResult]) -> Self:
        """Return a copy that names the subgroups in which these findings block or have failed."""
        return replace(
            self,
            blocking_subgroups=tuple(str(s) for s in blocking_scopes(findings) if s.subgroup),
            failed_subgroups=tuple(map(str, failed_scopes(findings))),
        )

    def with_decision(self, decision: Decision) -> Self:
        """Return a copy with a version's verdict, and with all that explains it."""
        judgement = Judgement.of(decision.findings, reasons(decision), decision.caveats)
        judged = replace(self, verdict=decision.verdict, judgement=judgement)
        return judged.with_subgroups(decision.findings)

    def with_pairing(self, load: Callable[[], Pairing]) -> Self:
        """Return a copy with the loaded residuals, or with the reason why they cannot be used."""
        subject = subject_of(self.encoder, self.revision, self.settings, self.fingerprint)
        scored = {name: each for name, each in self.findings.items() if each.score is not None}
        try:
            pairing = load()
            stored = pairing.findings
            cohorts = {name: stored[name].cohort for name in scored if name in stored}
            relabelled = any(self.cohorts.get(name, own) != own for name, own in cohorts.items())
            if relabelled or len(cohorts) < len(scored):
                raise BadDocumentError("The pairing data belongs to other findings or labels.")
            residuals = {
                name: stored[name].verified_residuals(subject, name, scored[name])
                for name in scored
            }
        except BadDocumentError as error:
            return replace(self, unpaired=str(error))
        known = replace(self, cohorts={**self.cohorts, **cohorts})
        if pairing.collapsed:
            why = "It gives many patients the very same embedding, which would mislead the test."
            return replace(known, unpaired=why)
        return replace(known, residuals=residuals)

    def may_share_data_with(self, other: "ComparisonEntry") -> bool:
        """Return whether nothing shows that their data differs. Older results hold only counts."""
        shared = self.findings.keys() & other.findings.keys()
        if not shared or len({self.fingerprint, other.fingerprint} - {None}) > 1:
            return False
        # Cohorts are made of images where there are some, and of ids where there are none.
        same_kind = self.fingerprint == other.fingerprint
        known = self.cohorts.keys() & other.cohorts.keys() if same_kind else set()
        return all(self.cohorts[name] == other.cohorts[name] for name in known) and all(
            self.findings[name].patients == other.findings[name].patients for name in shared
        )
