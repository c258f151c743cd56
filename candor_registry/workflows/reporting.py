"""An evaluation's reports: one for each candidate's run, and one of them all on request."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from candor_registry._utils.best_effort import best_effort
from candor_registry.config import Config
from candor_registry.data.dataset import Dataset
from candor_registry.encoders.settings import Candidate
from candor_registry.gate.messages import policy_notices
from candor_registry.gate.schema.policy import Policy
from candor_registry.report import plots
from candor_registry.report.evidence import Evidence, gather, thumbnail
from candor_registry.report.html import reproducibility
from candor_registry.report.html.evaluation import NO_REPORT, DataParts, report_page
from candor_registry.report.terminal.evaluation import candidate_name
from candor_registry.results import CandidateResult, Outcome, Result
from candor_registry.scoring import Scored

if TYPE_CHECKING:
    from candor_registry.registry.session import RegistrySession

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReportRequest:
    save: Callable[[str], None] | None = None
    """Is given the page of all candidates."""
    pictures: bool = False
    log_pictures: bool = False


class Reporter:
    """None of its failures is the evaluation's: they are warnings."""

    def __init__(
        self,
        request: ReportRequest | None,
        config: Config,
        dataset: Dataset,
        policy: Policy,
        session: "RegistrySession | None",
    ) -> None:
        self._request = request = request or ReportRequest()
        self._config = config
        self._dataset = dataset
        self._policy = policy
        self._session = session
        self._evidence: list[tuple[CandidateResult, Evidence]] = []
        self._thumbnails: dict[int, str | None] = {}
        if (request.pictures or request.log_pictures) and dataset.images is None:
            logger.warning("The report has no pictures: for .npy candidates no image is read.")

    def add(self, candidate: Candidate, scored: Scored, outcome: Outcome) -> Outcome:
        """Call it once the record is stored. Returns the outcome as it is."""
        result, evidence = outcome.result, None
        if result.run_id or self._request.save:
            with best_effort("find the twins and the scores per site"):
                evidence = gather(scored, self._dataset, outcome.decision)
                self._evidence.append((result, evidence))
        if not (self._session and result.run_id):
            return outcome
        # A run is reused, and the page that it holds may be of an earlier pass.
        page = NO_REPORT
        with best_effort("make the run's report"):
            notes: list[str] = [*policy_notices(self._policy), *self._dataset.notes]
            alone = Result(result.verdict, [result], notes=notes)
            page = self._page(alone, [candidate], pictures=self._request.log_pictures)
        with best_effort("log the run's report"):
            self._session.log_report(result.run_id, page)
        with best_effort("log the run's plots"):
            title = f"{result.verdict.capitalize()}: {candidate_name(result)}"
            names = evidence.findings if evidence else result.findings
            shown = {name: result.findings[name] for name in names if name in result.findings}
            drawn = {"candor_forest": plots.forest(title, shown)}
            if evidence and evidence.sites and shown:
                drawn["candor_sites"] = plots.site_map(title, evidence)
            self._session.log_plots(result.run_id, drawn)
        return outcome

    def finish(self, result: Result) -> Result:
        """Returns the result as it is."""
        if save := self._request.save:
            with best_effort("make the full report"):
                save(self._page(result, self._config.candidates, pictures=self._request.pictures))
        return result

    def _page(self, result: Result, candidates: Sequence[Candidate], *, pictures: bool) -> str:
        evidence = [
            next((found for owner, found in self._evidence if owner is each), None)
            for each in result.candidates
        ]
        shown = {}
        if pictures and (files := self._dataset.images):
            for image in {image for each in evidence if each for image in each.images}:
                if image not in self._thumbnails:
                    self._thumbnails[image] = thumbnail(files[image])
                shown[image] = self._thumbnails[image]
        given = list(zip(candidates, result.candidates, strict=True))
        config = reproducibility.config_text(self._config, given)
        data = DataParts(
            self._policy, self._dataset, evidence, config, reproducibility.software(), shown
        )
        return report_page(result, data)
