import pytest

from tests.faults.conftest import repeated_work_done_once  # noqa: F401
from tests.registry.support import Deployment


@pytest.fixture(params=[pytest.param("stock", marks=pytest.mark.slow), "guarded"])
def mlflow(request, client, study, monkeypatch):
    """A registry that the commands reach as stock MLflow, or through the guarded store."""
    if request.param == "guarded":
        monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"candor+{client.tracking_uri}")
    return Deployment(client, is_guarded=request.param == "guarded")


@pytest.fixture
def stock(client, study):
    return Deployment(client, is_guarded=False)
