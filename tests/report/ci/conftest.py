from types import SimpleNamespace

import pytest


@pytest.fixture
def github(tmp_path, monkeypatch):
    """The environment of a step in GitHub Actions."""
    summary, outputs = tmp_path / "step-summary", tmp_path / "step-outputs"
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    monkeypatch.setenv("GITHUB_OUTPUT", str(outputs))
    return SimpleNamespace(
        summary=summary,
        outputs=lambda: dict(line.split("=", 1) for line in outputs.read_text().splitlines()),
    )
