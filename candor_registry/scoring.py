"""From a candidate's embeddings to the record of its scores."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candor_registry.data.dataset import Dataset
from candor_registry.data.near_copies import near_copy_notes
from candor_registry.digests import file_digest
from candor_registry.embedding.extract import embed_with_module, embed_with_source
from candor_registry.embedding.ready_made import read_embeddings
from candor_registry.encoders.settings import ModuleCandidate
from candor_registry.encoders.source import EncoderSource
from candor_registry.gate.record import FindingRecord, Record
from candor_registry.metric.bounds import METRIC_VERSION
from candor_registry.metric.discordance import discordances
from candor_registry.metric.inputs import as_embeddings
from candor_registry.metric.score import summarise
from candor_registry.progress import Track
from candor_registry.scored import Scored


def score_encoder(source: EncoderSource, dataset: Dataset, device: str, track: Track) -> Scored:
    assert dataset.images is not None
    embedded = embed_with_source(source, dataset.images, device, track)
    settings = source.settings.changed()
    scored = _score(embedded.vectors, dataset, source.name, source.revision, settings)
    return scored.noting(licence=source.licence, parameters=embedded.parameters)


def score_module(candidate: ModuleCandidate, dataset: Dataset, device: str, track: Track) -> Scored:
    from candor_registry.encoders.in_memory import weights_digest

    assert dataset.images is not None
    embedded = embed_with_module(candidate, dataset.images, device, track)
    revision = weights_digest(candidate.module)
    scored = _score(embedded.vectors, dataset, candidate.encoder, revision, {})
    return scored.noting(parameters=embedded.parameters)


def score_file(file: Path, dataset: Dataset) -> Scored:
    vectors = read_embeddings(file, dataset)
    return _score(vectors, dataset, file.name, file_digest(file), {})


def _score(
    vectors: NDArray[Any], dataset: Dataset, encoder: str, revision: str, settings: dict[str, Any]
) -> Scored:
    labels = np.array(list(dataset.labels.values()))
    groups = dataset.patients, dataset.sites
    per_image = discordances(as_embeddings(vectors, dataset.name_image), labels, *groups)
    discordance = dict(zip(dataset.labels, per_image, strict=True))
    dataset.notes.extend(near_copy_notes(encoder, vectors, dataset))
    findings = {
        name: FindingRecord.of(
            summarise(discordance[name], values, *groups, 0.95), dataset.label_digests[name]
        )
        for name, values in dataset.labels.items()
    }
    record = Record(
        encoder=encoder,
        revision=revision,
        settings=settings,
        files=None,
        data=dataset.fingerprint,
        metric=METRIC_VERSION,
        scored_at=datetime.now(UTC),
        findings=findings,
    )
    return Scored(record, vectors, discordance)
