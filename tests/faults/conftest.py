from datetime import UTC, datetime

import pytest

from candor_registry.report import plots
from candor_registry.workflows import assessment, evaluate


@pytest.fixture(autouse=True)
def repeated_work_done_once(monkeypatch):
    """These tests evaluate the same data many times. Its checks, scores and plot stay the same."""
    load, forest, score, kept = evaluate.load_dataset, plots.forest, assessment.score_encoder, {}

    def once(work, key=None):
        def remembered(*given, **more):
            if (work, key) not in kept:
                kept[work, key] = work(*given, **more)
            return kept[work, key]

        return remembered

    def score_once(source, *given):
        return once(score, source.revision)(source, *given).noting(scored_at=datetime.now(UTC))

    monkeypatch.setattr(evaluate, "load_dataset", once(load))
    monkeypatch.setattr(plots, "forest", once(lambda *given: forest(*given).resize((8, 8))))
    monkeypatch.setattr(assessment, "score_encoder", score_once)
