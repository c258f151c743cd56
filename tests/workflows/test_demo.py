import pytest
from mlflow import MlflowClient


@pytest.mark.slow
def test_demo_promotes_one_and_refuses_one_in_its_own_registry(cli, client, tmp_path):
    printed = cli("demo", "--out", "scratch").out

    database = f"sqlite:///{tmp_path}/scratch/mlflow.db"
    demo = MlflowClient(database, database)
    champion = demo.get_model_version_by_alias("demo-encoder", "champion")
    assert champion.tags["candor.encoder"].startswith("timm/resnet18.a1_in1k@")
    assert demo.get_model_version("demo-encoder", "2").tags["candor.blocking"] == "EdgeLesion"
    assert "synthetic" in printed
    assert f"--backend-store-uri {database}" in printed
    assert (tmp_path / "scratch/report.html").as_uri() in printed
    assert "EdgeLesion scores" in (tmp_path / "scratch/report.html").read_text(encoding="utf-8")
    assert client.search_registered_models() == []


def test_demo_overwrites_nothing(cli, study):
    assert "not an empty folder" in cli("demo", "--out", ".", expect=2).err
