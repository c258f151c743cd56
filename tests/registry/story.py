"""A team's story from `register` to `audit`, for a registry in which only the commands gate."""

import mlflow

from tests.plugins.team import ADMIN, CI, write_trusted_keys


def said(finished):
    return " ".join((finished.out + finished.err).split())


def with_keys(monkeypatch, folder):
    monkeypatch.setenv("CANDOR_TRUSTED_KEYS", write_trusted_keys(folder / "trusted", ADMIN, CI))
    monkeypatch.setenv("CANDOR_SIGNING_KEY", ADMIN.key.text())


def tell_the_story(cli, study, encoders, model, prod, waiver_tag="candor.waiver"):
    def alias_of(name):
        return str(mlflow.MlflowClient().get_registered_model(name).aliases["champion"])

    study.configure(model=model)
    cli("register")
    cli("register", "--model", prod, "--from", model, "--admit", "passing")
    cli("evaluate", encoders.blind, "--dry-run", expect=1)

    cli("evaluate", encoders.sharp, encoders.blind, "--promote", "champion")
    again = cli("evaluate", encoders.sharp, "--json", "-").json
    assert (again["candidates"][0]["version"], alias_of(model)) == ("1", "1")
    cli("gate", f"models:/{model}@champion")
    cli("promote", f"models:/{model}/2", "--alias", "champion", expect=1)
    cli("promote", f"models:/{model}/1", "--to", prod, "--alias", "champion")
    compared = said(cli("compare", "--model", model))
    assert [word for word in ("blind", "left out", "pairing") if word in compared] == ["blind"]
    served = mlflow.pyfunc.load_model(f"models:/{prod}@champion").predict(study.table[["path"]])
    assert len(served) == 96

    cli("waive", f"models:/{model}/2", "--all", "--reason", "x", "--until", "2999-01-01")
    cli("gate", f"models:/{model}/2")
    mlflow.MlflowClient().delete_model_version_tag(model, "2", waiver_tag)
    cli("gate", f"models:/{model}/2", expect=1)
    audit = cli("audit", "--model", model, "--model", prod, "--json", "-").json
    assert [(each["model"], each["version"]) for each in audit["candidates"]] == [
        (model, "1"),
        (prod, "1"),
    ]
    history = cli("history", "--model", model, "--json", "-").json
    assert history["problems"] == []
    assert [each["action"] for each in history["events"] if each["action"] != "evaluation"] == [
        "policy",
        "alias",
        "copy_sent",
        "waiver",
        "waiver_withdrawn",
    ]
    cli("dossier", f"models:/{model}@champion", "--html", "dossier.html")

    # What is found out later about the weights blocks the copy in production too.
    (study.folder / "trained.txt").write_text("secret001\n")
    entry = {"encoder": str(encoders.sharp), "training_patients": "trained.txt"}
    study.configure(model=model, candidates=[entry])
    assert f"models:/{prod}/1 is blocked now" in said(cli("evaluate", expect=1))
    cli("gate", f"models:/{prod}@champion", expect=1)
    assert prod in cli("audit", "--json", "-", expect=1).json["models"]
