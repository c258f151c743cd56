"""From a candidate's embeddings to the record of its scores."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candor_registry._utils.digests import file_digest
from candor_registry.data.dataset import Dataset
from candor_registry.data.images.near_copies import near_copy_notes
from candor_registry.embedding.embedder import Embedder
from candor_registry.embedding.precomputed import read_embeddings
from candor_registry.encoders.settings import ModuleCandidate
from candor_registry.encoders.source import EncoderSource
from candor_registry.gate.schema.record import FindingRecord, Record
from candor_registry.metric.backends.counts import Float32Pass
from candor_registry.metric.bounds import METRIC_VERSION
from candor_registry.metric.discordance import discordances, work_of
from candor_registry.metric.inputs import as_embeddings
from candor_registry.metric.score import aggregate_score
from candor_registry.scoring import Scored

# Under this much work, the CPU is done before torch has loaded and started a GPU.
_GPU_FROM = 20_000**2 * 24


def score_encoder(source: EncoderSource, dataset: Dataset, embedder: Embedder) -> Scored:
    embedded, settings = embedder.embed(source), source.settings.changed()
    scored = _score(embedded.vectors, dataset, embedder.device, source.name, source.revision)
    return scored.noting(settings=settings, licence=source.licence, parameters=embedded.parameters)


def score_module(candidate: ModuleCandidate, dataset: Dataset, embedder: Embedder) -> Scored:
    from candor_registry.encoders.in_memory import weights_digest

    embedded = embedder.embed_module(candidate)
    revision = weights_digest(candidate.module)
    scored = _score(embedded.vectors, dataset, embedder.device, candidate.encoder, revision)
    return scored.noting(parameters=embedded.parameters)


def score_file(file: Path, dataset: Dataset, device: str) -> Scored:
    return _score(read_embeddings(file, dataset), dataset, device, file.name, file_digest(file))


def _gpu_pass(device: str, dataset: Dataset) -> Float32Pass | None:
    is_small = work_of(dataset.sites, len(dataset.labels)) < _GPU_FROM
    if device in ("cpu", "mps") or (device == "auto" and is_small):
        return None
    from candor_registry._utils.devices import visible_devices
    from candor_registry.metric.backends.torch_pass import torch_pass

    devices = visible_devices("auto")  # with Ray, `device` may be on other machines alone
    return torch_pass(devices) if devices[0].type == "cuda" else None


def _score(
    vectors: NDArray[Any], dataset: Dataset, device: str, encoder: str, revision: str
) -> Scored:
    labels = np.array(list(dataset.labels.values()))
    groups = dataset.patients, dataset.sites
    checked = as_embeddings(vectors, dataset.name_image)
    per_image = discordances(checked, labels, *groups, _gpu_pass(device, dataset))
    discordance = dict(zip(dataset.labels, per_image, strict=True))
    dataset.notes.extend(near_copy_notes(encoder, vectors, dataset))
    findings = {
        name: FindingRecord.of(
            aggregate_score(discordance[name], values, *groups, 0.95), dataset.label_digests[name]
        )
        for name, values in dataset.labels.items()
    }
    record = Record(
        encoder=encoder,
        revision=revision,
        settings={},
        files=None,
        data=dataset.fingerprint,
        metric=METRIC_VERSION,
        scored_at=datetime.now(UTC),
        findings=findings,
    )
    return Scored(record, vectors, discordance)
