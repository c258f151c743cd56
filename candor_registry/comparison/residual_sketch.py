"""Build a scored candidate's pairing data."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from candor_registry._utils.digests import digest_of
from candor_registry.comparison.pairing import PairedFinding, Pairing, subject_of
from candor_registry.data.dataset import Dataset
from candor_registry.data.tables.cells import per_value
from candor_registry.metric.inputs import Floats, Integers
from candor_registry.metric.paired import count_sketch, has_few_distinct_vectors
from candor_registry.metric.score import patient_residuals
from candor_registry.scoring import Scored

Keys = NDArray[np.uint64]


def pairing_of(scored: Scored, dataset: Dataset, scored_on: Dataset | None = None) -> Pairing:
    """Sketch the patients' residuals on each finding that has a score.

    In ``scored_on``, the candidate's own features have joined some patients. One of each such
    group takes its whole residual, so that the sketch still lines up with other candidates'.
    """
    record, patients, joined = scored.record, dataset.patients, (scored_on or dataset).patients
    subject = subject_of(record.encoder, record.revision, record.settings, record.data)
    keys = _patient_keys(dataset)
    by_key = np.argsort(keys[patients], kind="stable")
    holders = patients[by_key[np.unique(joined[by_key], return_index=True)[1]]]
    findings = {}
    for name, labels in dataset.labels.items():
        if record.findings[name].score is None:
            continue
        own = patient_residuals(scored.discordance[name], labels, joined, dataset.sites)
        residuals = np.bincount(holders, own, len(keys)).astype(np.float64)
        positive = np.bincount(patients, labels == 1) > 0
        cohort = dataset.label_digests[name] or _cohort(keys[patients], dataset.sites, labels)
        sketch = count_sketch(residuals, keys, positive)
        findings[name] = PairedFinding.of(subject, name, record.findings[name], cohort, sketch)
    return Pairing(findings=findings, collapsed=has_few_distinct_vectors(scored.vectors, joined))


def _hashed(names: Iterable[str]) -> Keys:
    def digest(name: str) -> bytes:
        return hashlib.blake2b(name.encode(errors="surrogateescape"), digest_size=8).digest()

    return np.frombuffer(b"".join(per_value(names, digest)), "<u8")


def _patient_keys(dataset: Dataset) -> Keys:
    """Return keys that order the patients alike in every run on this data. They are not stored."""
    names = dataset.case_digests or dataset.patient_ids or dataset.case_ids
    # With neither images nor ids, nothing but its place tells one row from another.
    names = names or [str(row) for row in range(len(dataset))]
    keys = np.full(int(dataset.patients.max()) + 1, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(keys, dataset.patients, _hashed(names))
    return keys


def _cohort(patients: Keys, sites: Integers, labels: Floats) -> str:
    """Return a digest of the patients, sites and labels, for data whose images were not read."""
    site_keys = np.zeros(int(sites.max()) + 1, np.uint64)
    np.add.at(site_keys, sites, patients)
    rows = np.stack([patients, site_keys[sites], np.nan_to_num(labels, nan=2).astype(np.uint64)])
    content = rows[:, np.lexsort(rows)].astype("<u8").tobytes()
    return digest_of(["rows", hashlib.sha256(content).hexdigest()])[:32]
