"""Apply each list of training patients in the config to every candidate with the same weights."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from candor_registry.embedding.source import EmbeddingSource, source_type
from candor_registry.encoders.settings import Candidate
from candor_registry.encoders.source import parse_hub_name
from candor_registry.errors import CandorError
from candor_registry.workflows.request import version_named_by

if TYPE_CHECKING:
    from candor_registry.registry.session import RegistrySession

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingList:
    """A file of training patients, and the weights that were trained on them."""

    file: Path | None
    """None where the config declares that there are none."""
    weights: Collection[str | None] = ()
    """What they are known as: their digest and their revision."""
    repository: str | None = None
    """For an entry on the Hub, which is not fetched only to be compared."""

    def is_for(self, weights: Collection[str]) -> bool:
        return not set(weights).isdisjoint(self.weights)


def place_of(entry: Candidate) -> str | None:
    """Return where a file of vectors is, by which its entries are known without reading it."""
    return str(Path(entry.encoder).expanduser().resolve()) if entry.kind == "precomputed" else None


def lists_for(
    lists: Sequence[TrainingList], weights: Collection[str], source: EmbeddingSource
) -> list[Path]:
    """Return the files that list these weights' patients, or else those of their repository."""
    if same := [each.file for each in lists if each.file and each.is_for(weights)]:
        return same
    on_hub = source.encoder.name.casefold() if source.encoder and source.encoder.on_hub else None
    return [each.file for each in lists if each.file and on_hub and each.repository == on_hub]


def lists_of_absent(
    entries: Sequence[Candidate], session: "RegistrySession | None"
) -> list[TrainingList]:
    """Return the lists of the entries that this run does not score. The Hub is not asked."""
    lists = []
    for entry in entries:
        try:
            if entry.training_patients:
                lists.append(_absent_list(entry, session))
        except (CandorError, OSError) as error:
            logger.warning(
                "The training_patients of %s apply to no candidate, as its weights cannot be "
                "read. %s",
                entry.label,
                error,
            )
    return lists


def _absent_list(entry: Candidate, session: "RegistrySession | None") -> TrainingList:
    file = entry.training_list
    if entry.is_in_mlflow or entry.of:
        if session is None:
            raise CandorError("No model is named.")
        if (uri := version_named_by(entry)) is None:
            files = session.logged_files(entry.encoder)
            return TrainingList(file, {files.location, files.digest})
        return TrainingList(file, {*session.weights_in(uri), place_of(entry)})
    if entry.kind == "checkpoint" and not Path(entry.encoder).expanduser().is_dir():
        repository, revision = parse_hub_name(entry.encoder)
        return TrainingList(file, [revision], repository.casefold())
    source = source_type(entry).find(entry)
    return TrainingList(
        file, [source.weights_digest(), source.identify()[1].weights, place_of(entry)]
    )
