"""An evaluation's reports: one for each candidate's run, and one of them all on request."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from candor_registry._utils.best_effort import best_effort
from candor_registry.config import Config
from candor_registry.data.dataset import Dataset
from candor_registry.evaluation_context import EvaluationContext
from candor_registry.gate.decision import Decision
from candor_registry.gate.messages import policy_notices
from candor_registry.gate.schema.policy import Policy
from candor_registry.gate.schema.subgroups import DATA_SET
from candor_registry.gate.schema.tags import finding_key
from candor_registry.gate.subgroup_tables import subgroup_tables
from candor_registry.report import plots
from candor_registry.report.evidence import Evidence, gather, thumbnail
from candor_registry.report.html import reproducibility
from candor_registry.report.html.evaluation import NO_REPORT, DataParts, report_page
from candor_registry.results import CandidateResult, Result
from candor_registry.scoring import Scored

if TYPE_CHECKING:
    from candor_registry.registry.session import RegistrySession

logger = logging.getLogger(__name__)

_SUBGROUP_ROWS = 24


def _plot_key(attribute: str) -> str:
    """Return the key of an attribute's plot. MLflow takes only ASCII in an image's key."""
    if attribute == DATA_SET:
        return "candor_test_sets"
    return f"candor_by_{finding_key(attribute.encode('ascii', 'backslashreplace').decode())}"


@dataclass(frozen=True)
class ReportRequest:
    """What the user asked of the reports."""

    save: Callable[[str], None] | None = None
    """Receives the page of all candidates."""
    pictures: bool = False
    log_pictures: bool = False


class ReportBuilder:
    """Makes the pages and plots. Its failures are warnings, and never change a verdict."""

    def __init__(
        self, request: ReportRequest, config: Config, dataset: Dataset, policy: Policy
    ) -> None:
        self._request = request
        self._config = config
        self._dataset = dataset
        self._policy = policy
        self._stored: Policy | None = None
        self._evidence: dict[int, Evidence] = {}
        self._thumbnails: dict[int, str | None] = {}
        if (request.pictures or request.log_pictures) and dataset.images is None:
            logger.warning("The report has no pictures: for files of vectors no image is read.")

    def add(
        self,
        index: int,
        scored: Scored,
        result: CandidateResult,
        decision: Decision,
        session: "RegistrySession | None",
    ) -> None:
        """Keep the evidence on the config's candidate at ``index``, and log its run's report."""
        self._stored = session.policy if session else None
        if result.run_id or self._request.save:
            with best_effort("find the twins and the scores per site"):
                self._evidence[index] = gather(scored, self._dataset, decision)
        if not (session and result.run_id):
            return
        # A run is reused, and the page that it holds may be of an earlier pass.
        page, evidence = NO_REPORT, self._evidence.get(index)
        with best_effort("make the run's report"):
            notes = [*policy_notices(self._policy), *self._dataset.notes, *scored.notes]
            alone = Result(result.verdict, [result], notes=notes)
            page = self._page(alone, [index], pictures=self._request.log_pictures)
        with best_effort("log the run's report"):
            session.log_report(result.run_id, page)
        if result.version and decision.record:
            with best_effort("log the cohort and the config for the dossier"):
                given = [(self._config.candidates[index], result)]
                config = reproducibility.config_text(self._config, given)
                context = EvaluationContext.of(self._dataset, config, reproducibility.software())
                session.log_context(result.run_id, decision.record, context)
        with best_effort("log the run's plots"):
            title = plots.dated_title(result, self._stored)
            names = evidence.findings if evidence else result.findings
            shown = {name: result.findings[name] for name in names if name in result.findings}
            drawn = {"candor_forest": plots.forest(title, shown)}
            if evidence and evidence.sites and shown:
                drawn["candor_sites"] = plots.site_map(title, evidence)
            for table in subgroup_tables(result.findings, _SUBGROUP_ROWS):
                drawn[_plot_key(table.attribute)] = plots.subgroup_forest(title, table)
            session.log_plots(result.run_id, drawn)

    def save(self, result: Result) -> None:
        """Make the page of all candidates, if it was asked for."""
        if save := self._request.save:
            with best_effort("make the full report"):
                indices = range(len(result.candidates))
                save(self._page(result, indices, pictures=self._request.pictures))

    def _page(self, result: Result, indices: Sequence[int], *, pictures: bool) -> str:
        evidence, shown = [self._evidence.get(index) for index in indices], {}
        if pictures and (files := self._dataset.images):
            for image in {image for each in evidence if each for image in each.images}:
                if image not in self._thumbnails:
                    self._thumbnails[image] = thumbnail(files[image])
                shown[image] = self._thumbnails[image]
        candidates = (self._config.candidates[index] for index in indices)
        given = list(zip(candidates, result.candidates, strict=True))
        config = reproducibility.config_text(self._config, given)
        software = reproducibility.software()
        data = DataParts(
            self._policy, self._dataset, evidence, config, software, shown, self._stored
        )
        return report_page(result, data)
