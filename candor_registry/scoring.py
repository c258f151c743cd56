"""Score one candidate: from its vectors to the record that the gate judges."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candor_registry import recorded_caveats
from candor_registry.data.dataset import Dataset
from candor_registry.data.images.near_copies import near_copy_notes
from candor_registry.embedding.aggregation import embed_cases
from candor_registry.embedding.embedder import Embedder
from candor_registry.embedding.source import EmbeddingSource
from candor_registry.encoders.settings import Candidate
from candor_registry.gate.builders import build_attribute_record, build_record
from candor_registry.gate.schema.record import AttributeRecord, Record, TrainingCheck
from candor_registry.metric.backends.choice import gpu_pass
from candor_registry.metric.discordance import discordances
from candor_registry.metric.inputs import Floats, Integers, as_embeddings
from candor_registry.metric.score import aggregate_score
from candor_registry.metric.subgroups import subgroup_scores
from candor_registry.notices import Notice


@dataclass(frozen=True, eq=False)
class Scored:
    """A candidate's record, with the arrays behind it. The arrays are never stored or logged."""

    record: Record
    vectors: NDArray[Any] = field(repr=False)
    discordance: dict[str, Floats] = field(repr=False)
    """Per finding and case; NaN where the case takes no part."""
    notes: list[Notice] = field(default_factory=list)
    """What these vectors show about the data, such as near copies."""


def score_source(
    source: EmbeddingSource,
    dataset: Dataset,
    embedder: Embedder,
    candidate: Candidate,
    training: TrainingCheck | None = None,
) -> Scored:
    """Embed the data set, and score every finding. ``training`` goes in the record."""
    embedded = embed_cases(source, dataset, embedder, candidate.aggregate)
    encoder, identity = source.identify()
    labels, groups = np.array(list(dataset.labels.values())), (dataset.patients, dataset.sites)
    checked = as_embeddings(embedded.vectors, dataset.name_image)
    on_gpu = gpu_pass(embedder.device, dataset.sites, len(labels))
    within = partial(discordances, checked, labels, dataset.patients, float32_pass=on_gpu)
    per_case = within(dataset.sites)
    discordance = dict(zip(dataset.labels, per_case, strict=True))
    notes = near_copy_notes(encoder, embedded.vectors, dataset, embedded.bag_sizes)
    is_own = candidate.kind == "module" or bool(source.encoder and not source.encoder.on_hub)
    seen = [*dataset.notes, *notes]
    if candidate.kind == "precomputed":
        seen.append(recorded_caveats.PRECOMPUTED)
    if (is_own or candidate.of) and candidate.training_patients is None:
        seen.append(recorded_caveats.TRAINING_UNCHECKED)
    if is_own:
        seen += recorded_caveats.logits_notices(embedded.vectors.shape[1], len(labels))
    sites = recorded_caveats.sites_left_out(
        dataset.labels, *groups, dataset.site_names, dataset.row_names
    )
    scores = {
        f: aggregate_score(discordance[f], y, *groups, 0.95) for f, y in dataset.labels.items()
    }
    by_size = recorded_caveats.bag_size_scores(scores, embedded.bag_sizes, dataset)
    record = build_record(
        encoder,
        identity,
        scores,
        data=dataset.fingerprint,
        label_digests=dataset.label_digests,
        training=training,
        name=candidate.name,
        licence=source.encoder.licence if source.encoder else None,
        parameters=embedded.parameters,
        caveats=recorded_caveats.caveat_texts(seen) | sites | by_size,
        subgroups=_score_subgroups(dataset, labels, per_case, within),
    )
    return Scored(record, embedded.vectors, discordance, notes)


def _score_subgroups(
    dataset: Dataset, labels: Floats, discordance: Floats, within: Callable[[Integers], Floats]
) -> dict[str, AttributeRecord]:
    """Score every finding in each subgroup of each attribute."""
    records, is_labelled = {}, ~np.isnan(labels)
    for name, attribute in dataset.subgroups.items():
        codes, values = attribute.codes, attribute.names
        scores = subgroup_scores(
            discordance, labels, dataset.patients, dataset.sites, codes, within
        )
        labelled = {
            value: is_labelled[:, codes == code].sum(axis=1).tolist()
            for code, value in enumerate(values)
        }
        by_value = dict(zip(values, scores, strict=True))
        records[name] = build_attribute_record(
            attribute.digest, list(dataset.labels), by_value, labelled
        )
    return records
