"""Embeddings with a known effect in them, or none."""

import numpy as np

from candor_registry.diagnostics.base import ScoredFinding
from candor_registry.gate.finding_rule import FindingResult
from candor_registry.metric.discordance import discordances


def noise(rows=400, width=16, prevalence=0.2, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(rows) < prevalence * rows).astype(float)
    return rng.standard_normal((rows, width)), labels


def shifted(shift, **options):
    vectors, labels = noise(**options)
    vectors[:, 0] += shift * labels
    return vectors, labels


def quiet_direction(**options):
    """The finding lies on one direction, whose variance is tiny."""
    vectors, labels = shifted(3, **options)
    vectors[:, 0] /= 100
    return vectors, labels


def finding_in(vectors, labels, patients=None, sites=None):
    patients = np.arange(len(labels)) if patients is None else patients
    sites = np.zeros(len(labels), dtype=np.intp) if sites is None else sites
    return ScoredFinding(
        labels, discordances(vectors, labels[None], patients, sites)[0], patients, sites
    )


def judged(status, score, margin=0.08, **changes):
    """A gated finding's result at the gate."""
    counts = dict.fromkeys(("positives", "negatives", "positive_patients", "negative_patients"), 30)
    fields = counts | {"prevalence": 0.05, "sites_left_out": 0, "positives_left_out": 0}
    fields |= {"max_score": 0.5, "gated": True, "status": status, "waived": False}
    return FindingResult(score, score - margin, score + margin, score, score, **fields | changes)


def repeat_visits(seed=0):
    """The embeddings know the patient and nothing else."""
    faces, labels = noise(rows=80, prevalence=0.3, width=64, seed=seed)
    patients = np.repeat(np.arange(80), 4)
    jitter = np.random.default_rng(seed + 1).standard_normal((320, 64)) / 10
    return faces[patients] + jitter, labels[patients], patients


def confounded():
    """The embeddings know the site, and one site has most of the positives."""
    rng = np.random.default_rng(0)
    sites = np.arange(600) % 2
    vectors = rng.standard_normal((600, 8))
    vectors[:, 0] += 8 * sites - 4
    return vectors, (rng.random(600) < 0.1 + 0.7 * sites).astype(float), sites
