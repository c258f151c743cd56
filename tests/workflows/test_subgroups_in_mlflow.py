"""What a run with subgroups leaves in MLflow, and what later commands make of it."""

import pytest


@pytest.mark.slow
def test_a_blocking_subgroup_is_named_until_it_is_waived(study, encoders, client, cli):
    # Three of the eight Red images are in "Süd", and a rule of 5 patients cannot judge those.
    study.save(study.table.assign(Größe=["Süd"] * 36 + ["Nord"] * 60))
    data = {"labels": "labels.csv", "patient": "patient_id", "subgroups": ["Größe"]}
    study.configure(data=data, findings=["Red"], gate={"subgroups": "all_supported"})

    cli("evaluate", encoders.sharp, expect=1)

    version = client.get_model_version("m", "1")
    assert version.tags["candor.blocking_subgroups"] == "Größe=Süd"
    assert "supported, but blocks in Größe=Süd" in version.description
    metrics = client.get_run(version.run_id).data.metrics
    assert metrics["candor_worst_by/Größe/Red"] == pytest.approx(0, abs=0.05)
    images = [each.path for each in client.list_artifacts(version.run_id, "images")]
    assert any(path.startswith("images/candor_by_Gr") for path in images)
    assert "too_few (blocks)" in cli("gate", "models:/m/1", expect=1).out
    assert "is blocked by Red in Größe=Süd." in cli("compare", "--model", "m").out

    terms = ["--reason", "few patients", "--until", "2999-01-01"]
    waived = cli("waive", "models:/m/1", "--subgroup", "Größe=Süd", *terms)

    assert "too_few (waived)" in waived.out
    assert "candor.blocking_subgroups" not in client.get_model_version("m", "1").tags
