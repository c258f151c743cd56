"""Check the data as `evaluate` would, and say how much of it each finding can use."""

import numpy as np

from candor_registry.config import Config
from candor_registry.data.dataset import load_dataset
from candor_registry.gate.policy import Policy
from candor_registry.metric.discordance import counted_sites
from candor_registry.policy_draft import draft_policy
from candor_registry.progress import Track
from candor_registry.result import Coverage


def validate(config: Config, track: Track) -> tuple[Policy, dict[str, Coverage]]:
    needs_images = not config.candidates or not all(c.is_embeddings for c in config.candidates)
    dataset = load_dataset(
        config.data, config.findings, needs_images=needs_images, decode_all=True, track=track
    )
    coverage = {}
    for name, labels in dataset.labels.items():
        counted = counted_sites(labels, dataset.patients, dataset.sites)
        positive, negative = (
            len(np.unique(dataset.patients[counted[dataset.sites] & (labels == label)]))
            for label in (1, 0)
        )
        coverage[name] = Coverage(positive, negative, int(counted.sum()))
    return draft_policy(config, dataset, None), coverage
