"""When `init` proposes `case`."""

import re
from pathlib import Path

import numpy as np
import pytest

from candor_registry import Config
from tests.data.autoconfig.test_init import INDEX, images, saved

SLIDE = INDEX // 2


@pytest.mark.parametrize(
    ("columns", "case"),
    [
        ({}, "slide_id"),
        ({"series_id": [f"r{i // 3 if i < 2 else i}" for i in INDEX]}, "slide_id"),
        ({"Tumour": np.where(INDEX == 1, 1, SLIDE % 2)}, None),
        ({"view": np.where(INDEX % 2, "AP", "PA")}, None),
        ({"patient_id": [f"p{i % 8}" for i in INDEX]}, None),
        ({"slide_id": [f"s{n}" if n else "NA" for n in SLIDE]}, None),
        ({"slide_id": [f"s{i}" for i in INDEX]}, None),
    ],
)
def test_a_slide_is_a_case_if_its_rows_agree(cli, columns, case):
    table = {
        "path": images([f"{i}.png" for i in INDEX]),
        "patient_id": [f"p{n % 8}" for n in SLIDE],
        "slide_id": [f"s{n}" for n in SLIDE],
        "Tumour": SLIDE % 2,
    }

    printed = cli("init", saved("labels.csv", table | columns)).out

    assert Config.load(Path("candor.yaml")).data.case == case
    assert ("data.case" in printed) == bool(case)


def test_a_tcga_slide_names_its_patient_and_not_just_its_hospital(cli):
    slides = [f"TCGA-A{n % 6}-B{n:03}-01Z-00-DX{i % 2 + 1}" for i, n in enumerate(SLIDE)]

    cli("init", saved("labels.csv", {"slide_id": slides, "MSI": SLIDE % 2}))

    pattern = Config.load(Path("candor.yaml")).data.patient.pattern
    assert re.search(pattern, slides[2])[1] == "TCGA-A1-B001"
