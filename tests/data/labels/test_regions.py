"""Boxes and masks, as users bring them."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from candor_registry import Config, InputError
from candor_registry.data.dataset import load_dataset
from candor_registry.data.labels.regions import read_regions

HEADER = "path,finding,x,y,w,h\n"
EXPECTED = np.zeros((24, 24), dtype=bool)
EXPECTED[4:10, 2:7] = True


def drawn(**data):
    config = Config.load(Path("candor.yaml")).overridden({"data": data})
    regions = read_regions(load_dataset(config.data, config.findings))["Red"]
    return {image: region.draw((24, 24)) for image, region in regions.items()}


def with_boxes(text):
    Path("boxes.csv").write_text(text)
    return drawn(boxes="boxes.csv")


def with_mask(study, pixels, **data):
    Image.fromarray(pixels).save("mask.png")
    study.save(study.table.assign(mask_Red=["mask.png"] + [""] * 95))
    return drawn(**data)


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}images/000.png,Red,2,4,5,6\nimages/001.png,Red,1,1,1,1\nimages/012.png,Red,,,,",
        f"{HEADER}000,red,2,4,5,3\nimages\\000.png,RED,2,7,5,3\nimages/000.png,Blue,0,0,9,9",
        "Image;Finding;H;W;Y;X\n000.png;Red;6;5,2;4;1,9\nother.png;Red;1;1;1;1",
    ],
)
def test_boxes_of_positive_images(study, text):
    found = with_boxes(text)

    assert list(found) == [0]
    assert (found[0] == EXPECTED).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{HEADER}000.png,Red,"1,024",4,5,6', "row 2: x, y, w and h must be plain numbers"),
        (f"{HEADER}000.png,Red,2,4,-5,6", "cannot be negative"),
        (f"{HEADER}000.png,Red,.1,.2,.3,.4", "give pixels"),
        (f"{HEADER}000.png,Red,20,4,50,60", "reaches outside its image of 24 x 24"),
        ("path,finding,x1,y1,x2,y2\n000.png,Red,2,4,7,10", "It needs path, finding, x, y, w and h"),
    ],
)
def test_boxes_that_could_be_misread(study, text, message):
    with pytest.raises(InputError, match=message):
        with_boxes(text)


def test_boxes_that_go_unused_are_named(study, caplog):
    caplog.set_level("INFO", "candor_registry")

    assert with_boxes(f"{HEADER}000.png,Redd,2,4,5,6\nother.png,Red,2,4,5,6") == {}
    assert "go unused: 'Redd'" in caplog.text
    assert "no scored image: row 3" in caplog.text


@pytest.mark.parametrize("inside", [np.uint8(1), np.uint8(255), np.uint16(1), np.True_])
def test_masks(study, inside):
    assert (with_mask(study, EXPECTED * inside)[0] == EXPECTED).all()


def test_masks_that_cannot_be_used(study):
    with pytest.raises(InputError, match="mask in row 2 is 24 x 12, but its image is 24 x 24"):
        with_mask(study, EXPECTED[:12])
    assert drawn(masks="none") == {}
    with pytest.raises(InputError, match="no column Red_outline"):
        drawn(masks="{finding}_outline")
    Path("mask.png").unlink()
    with pytest.raises(InputError, match="mask in row 2 is missing"):
        drawn()
