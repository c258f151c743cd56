"""A team's whole story, with the gate on throughout."""

import shutil
from contextlib import ExitStack
from pathlib import Path

import mlflow
import pytest

from tests.plugins import servers
from tests.plugins.team import refused


@pytest.fixture
def database(request, empty_database):
    if request.param == "sqlite":
        yield f"sqlite:///{shutil.copy(empty_database, Path('server.db').resolve())}"
    elif servers.postgres_programs() is None:
        pytest.skip("needs PostgreSQL's server programs")
    else:
        with servers.postgres() as uri:
            yield uri


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)
def test_from_the_first_pull_request_to_a_clean_audit(cli, study, encoders, database, monkeypatch):
    running, port = ExitStack(), servers.free_port()

    def serve(*keys):
        running.close()
        trusted = Path("trusted").resolve()
        trusted.write_text("".join(Path(key, "candor.pub").read_text() for key in keys))
        settings = {"CANDOR_TRUSTED_KEYS": str(trusted), "CANDOR_PROTECTED_MODELS": "m,prod"}
        command = [*servers.CANDOR_SERVER, "--backend-store-uri", database]
        address = running.enter_context(
            servers.mlflow_server(command, study.folder, port, **settings)
        )
        for name, value in {**settings, "MLFLOW_TRACKING_URI": address}.items():
            monkeypatch.setenv(name, value)

    def using(key, *arguments, **options):
        with monkeypatch.context() as patch:
            patch.setenv("CANDOR_SIGNING_KEY", f"{key}/candor.key")
            return cli(*arguments, **options)

    def champion(model):
        version = mlflow.MlflowClient().get_model_version_by_alias(model, "champion")
        return version.tags["candor.encoder"].partition("@")[0]

    with running:
        for key, role in {
            "admin": "admin",
            "ci": "score",
            "admin2": "admin",
            "ci2": "score",
        }.items():
            cli("keygen", "--out", key, "--role", role)
        # The next keys are listed ahead, so the rotation takes one restart.
        serve("admin", "ci", "admin2", "ci2")
        assert "with 4 trusted keys" in using("ci", "doctor").out
        assert "signs only records" in using("ci", "register", expect=2).err
        using("admin", "register")
        using("admin", "register", "--model", "prod", "--from", "m", "--admit", "passing")

        # A pull request needs no key, and writes nothing.
        cli("evaluate", encoders.blind, "--dry-run", "--require-policy", expect=1)
        cli("evaluate", encoders.sharp, "--dry-run", "--require-policy")
        assert mlflow.MlflowClient().search_model_versions() == []

        using("ci", "evaluate", encoders.sharp, encoders.blind, "--promote", "champion")
        cli("promote", "models:/m/2", "--to", "prod", "--alias", "champion", expect=1)
        cli("promote", "models:/m@champion", "--to", "prod", "--alias", "champion")
        assert champion("prod") == "sharp"

        # The data grows.
        study.grow(24)
        using("ci", "evaluate", encoders.keen, expect=2)
        using("admin", "register", "--rescore")
        cli("gate", "models:/m@champion")
        assert "other data" in cli("gate", "models:/m/2", expect=1).out
        using("admin", "register", "--model", "prod", "--from", "m", "--rescore")
        cli("audit")

        # A new champion, and a rollback.
        using("ci", "evaluate", encoders.keen, "--require-policy")
        for number, encoder in ((3, "keen"), (1, "sharp")):
            cli("promote", f"models:/m/{number}", "--alias", "champion")
            cli("promote", "models:/m@champion", "--to", "prod", "--alias", "champion")
            assert (champion("m"), champion("prod")) == (encoder, encoder)
        cli("promote", "models:/prod/1", "--alias", "champion")

        # The keys rotate.
        using("admin", "waive", "models:/m/2", "--all", "--reason", "x", "--until", "2999-01-01")
        assert "Left for an admin key: 3" in using("ci2", "resign").out
        using("admin2", "resign")
        serve("admin2", "ci2")
        assert "not trusted" in using("ci", "evaluate", encoders.keen, expect=2).err
        using("ci2", "evaluate", encoders.keen)
        cli("gate", "models:/m/2")
        with refused("prod is protected"):
            mlflow.MlflowClient().delete_registered_model("prod")

        audit = cli("audit", "--json", "-").json
        assert [
            (each["model"], each["version"], each["holds"]) for each in audit["candidates"]
        ] == [
            ("m", "1", ["@champion"]),
            ("prod", "1", ["@champion"]),
            ("prod", "3", ["latest"]),
        ]
        assert audit["notes"] == []
        served = mlflow.pyfunc.load_model("models:/prod@champion").predict(study.table[["path"]])
        assert len(served) == 120
