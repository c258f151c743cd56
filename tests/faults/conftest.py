from datetime import UTC, datetime

import pytest

from candor_registry.workflows import evaluate, loading
from tests.faults.support import with_record


@pytest.fixture(autouse=True)
def repeated_work_done_once(monkeypatch):
    """These tests evaluate the same data many times, so equal requests share their answer."""
    load, score, datasets, scores = loading.load_dataset, evaluate.score_source, {}, {}

    def load_once(settings, findings, **options):
        key = repr((settings, findings, options["needs_images"])), settings.labels.read_bytes()
        if key not in datasets:
            datasets[key] = load(settings, findings, **options)
        return datasets[key]

    def score_once(source, dataset, embedder, *noted):
        key = repr((source.identify(), dataset.fingerprint, dataset.label_digests, noted))
        if key not in scores:
            scores[key] = score(source, dataset, embedder, *noted)
        return with_record(scores[key], scored_at=datetime.now(UTC))

    monkeypatch.setattr(loading, "load_dataset", load_once)
    monkeypatch.setattr(evaluate, "score_source", score_once)
