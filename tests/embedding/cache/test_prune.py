import os
import time

import numpy as np
import pytest

from tests.embedding.cache.test_store import shards


def test_info_lists_each_encoder_and_no_patient(cli, study, encoders, embed):
    assert "holds nothing" in cli("cache", "info").out
    embed()
    embed(encoders.keen, resize="full")

    items = cli("cache", "info", "--json", "-").json["items"]

    listed = {item["what"]: item["images"] for item in items if item["revision"]}
    assert listed == {"sharp": 96, "keen (resize: full)": 96}
    files = [file for file in (study.folder / "cache").rglob("*") if file.is_file()]
    assert sum(item["bytes"] for item in items) == sum(file.stat().st_size for file in files)
    assert not any(b"secret" in file.read_bytes() or b".png" in file.read_bytes() for file in files)


def test_prune_takes_only_debris_unless_it_is_told_more(cli, study, encoders, embed):
    embed()
    (good,) = shards(study)
    damaged, stale, young, newer = (
        good.with_name(f"{digit}" * 32 + suffix)
        for digit, suffix in enumerate([".npz", ".partial", ".partial", ".npz"])
    )
    foreign = good.with_name("notes.txt")
    for file in (damaged, stale, young, foreign):
        file.write_text("x")
    os.utime(stale, (0, 0))
    np.savez(newer, schema=2)

    assert "would be removed" in cli("cache", "prune", "--dry-run").out
    assert damaged.exists()
    assert "2 files" in cli("cache", "prune").out
    assert [f.exists() for f in (damaged, stale, young, newer, good)] == [0, 0, 1, 1, 1]

    cli("cache", "prune", "--older-than", 0)
    assert list(good.parent.iterdir()) == [foreign]


@pytest.mark.parametrize("option", [("--older-than", 30), ("--max-size", "70kB")])
def test_prune_takes_the_least_recently_used(cli, study, encoders, embed, option):
    embed(encoders.keen)
    embed()
    for shard in shards(study):
        os.utime(shard.parent, (0, time.time() - 40 * 86_400))
    embed(encoders.keen)

    assert "sharp" in cli("cache", "prune", *option).out

    assert (embed(encoders.keen)[1], embed()[1]) == (0, 96)


def test_a_size_needs_its_unit(cli):
    assert "such as 500MB" in cli("cache", "prune", "--max-size", 10, expect=2).err
