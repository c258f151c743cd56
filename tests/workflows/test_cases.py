"""Cases of many images, through the commands."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

DATA = ("--labels", "labels.csv", "--patient", "patient_id", "--finding", "Red", "--json", "-")


def write_slides(sizes, red_tiles):
    """Write noisy tiles. Every other slide is positive, and its last ``red_tiles`` show it."""
    rng, rows = np.random.default_rng(0), []
    Image.new("L", (16, 16), 255).crop((-8, -8, 16, 16)).save("mask.png")
    for slide, size in enumerate(sizes):
        for tile in range(size):
            pixels, shows = (
                rng.integers(60, 100, (24, 24, 3)),
                slide % 2 and size - tile <= red_tiles,
            )
            pixels[8:, 8:, 0] += 150 * shows
            Image.fromarray(pixels.astype(np.uint8)).save(path := f"{slide}-{tile}.png")
            rows.append((path, f"secret{slide}", f"p{slide}", slide % 2, "mask.png" * shows))
    columns = ["path", "slide", "patient_id", "Red", "mask_Red"]
    table = pd.DataFrame(rows, columns=columns).sample(frac=1, random_state=0)
    table.to_csv("labels.csv", index=False)
    return table


def scores(finished):
    return [each["findings"]["Red"]["score"] for each in finished.json["candidates"]]


def caveats(finished):
    return [[each["code"] for each in c["caveats"]] for c in finished.json["candidates"]]


def test_tiles_are_near_chance_and_their_slides_are_told_apart(cli, encoders):
    write_slides([8] * 16, red_tiles=1)
    both = ("--aggregate", "mean", "--aggregate", "max")
    pooled = cli("evaluate", encoders.sharp, *DATA, "--case", "slide", *both, "--html", "r.html")
    tiles = cli("evaluate", encoders.sharp, *DATA, expect=1)

    assert scores(tiles)[0] > 0.4
    assert scores(pooled) == [0, 0]
    assert not any("bag_size" in each for each in caveats(pooled))
    assert "secret" not in pooled.out + pooled.err


@pytest.mark.parametrize("how", ["mean", "max"])
def test_rows_of_vectors_that_pass_by_their_number_get_the_caveat(cli, how):
    slides = np.repeat(np.arange(60), [2, 40] * 30)
    table = pd.DataFrame({"slide": slides, "patient_id": slides, "Red": slides % 2})
    table.to_csv("labels.csv", index=False)
    np.save("noise.npy", np.random.default_rng(0).random((len(table), 3)))
    finished = cli("evaluate", "noise.npy", *DATA, "--case", "slide", "--aggregate", how)

    assert "bag_size" in caveats(finished)[0]


@pytest.mark.slow
def test_diagnose_erases_within_a_case_and_pools_again(cli, encoders):
    write_slides([4] * 12, red_tiles=2)
    finished = cli("diagnose", encoders.sharp, *DATA, "--case", "slide", "--aggregate", "max")
    diagnosis = finished.json["candidates"][0]["findings"]["Red"]["diagnosis"]

    assert diagnosis["erasure_retention"]["images"] == 6
    assert diagnosis["erasure_retention"]["value"] < 0.9999
    assert diagnosis["random_weights_score"]["value"] is not None
