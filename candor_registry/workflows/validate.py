"""`validate`: check the data as `evaluate` would, and say how much of it each finding can use."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from candor_registry._utils.progress import ProgressTracker
from candor_registry.config import Config
from candor_registry.data.dataset import Dataset, load_dataset
from candor_registry.data.validation.checks import CheckResult
from candor_registry.embedding.precomputed import read_embeddings
from candor_registry.embedding.source import source_type
from candor_registry.gate.schema.policy import Policy
from candor_registry.metric.discordance import counted_sites
from candor_registry.results import Coverage
from candor_registry.workflows.policy_draft import complete_config, draft_policy


def validate(
    config: Config,
    track: ProgressTracker,
    on_checked: Callable[[Sequence[CheckResult]], None] | None = None,
) -> tuple[Policy, dict[str, Coverage], Dataset]:
    """Decode every image, and return the policy that the data would give, with its coverage."""
    config = complete_config(config, None)
    needs_images = not config.candidates or any(
        source_type(each).needs_images for each in config.candidates
    )
    dataset = load_dataset(
        config.data,
        config.findings,
        needs_images=needs_images,
        decode_all=True,
        track=track,
        on_checked=on_checked,
    )
    for candidate in config.candidates:
        if candidate.kind == "precomputed":
            read_embeddings(Path(candidate.encoder), dataset)
    coverage = {}
    for name, labels in dataset.labels.items():
        counted = counted_sites(labels, dataset.patients, dataset.sites)
        positive, negative = (
            len(np.unique(dataset.patients[counted[dataset.sites] & (labels == label)]))
            for label in (1, 0)
        )
        coverage[name] = Coverage(positive, negative, int(counted.sum()))
    return draft_policy(config, dataset, None), coverage, dataset
