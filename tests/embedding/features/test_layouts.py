import os
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import candor_registry
from candor_registry.config import Config
from candor_registry.embedding.features.folders import open_folder
from candor_registry.embedding.features.pooling import read_features
from candor_registry.embedding.features.reduction import reduce_bag
from candor_registry.errors import InputError
from candor_registry.workflows.loading import load_data
from candor_registry.workflows.policy_draft import complete_config
from tests.embedding.features import support
from tests.embedding.features.support import load, slides

DATA = {"data": {"labels": "labels.csv", "patient": "patient_id"}, "findings": ["Tumour"]}


def shuffled(bags):
    return {name: bags[name] for name in np.random.default_rng(1).permutation(list(bags)).tolist()}


def scored(*candidates, **data):
    config = {**DATA, "data": DATA["data"] | data, "candidates": list(candidates)}
    return candor_registry.evaluate(config)


def refusal(path, dataset, key="slide_id"):
    with pytest.raises(InputError) as raised:
        read_features(Path(path), key, dataset, "mean")
    assert "secret" not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize(
    ("layouts", "how"),
    [(support.OF_BAGS, "mean"), (support.OF_BAGS, "max"), (support.OF_VECTORS, None)],
)
def test_each_layout_shuffled_scores_as_the_npy_does(layouts, how):
    table, bags = slides(shift=0.6)
    table.to_csv("labels.csv", index=False)
    pooled = {name: getattr(bag, how or "mean")(axis=0) for name, bag in bags.items()}
    np.save("vectors.npy", list(pooled.values()))
    files = [write(shuffled(bags if how else pooled)) for write in layouts]
    entries = [{"encoder": str(f), "key": "slide_id", "aggregate": how or "mean"} for f in files]
    by_position, *by_id = scored("vectors.npy", *entries).candidates
    assert 0.1 < by_position.findings["Tumour"].score < 0.48
    assert [each.findings for each in by_id] == [by_position.findings] * len(layouts)
    assert "by position" in by_position.caveats[-1].text
    assert not any("by position" in caveat.text for each in by_id for caveat in each.caveats)


@pytest.mark.parametrize("how", ["mean", "max"])
def test_a_case_pools_all_its_tiles_and_counts_each_bag_once(how):
    table, bags = slides(12)
    table = table.assign(patient_id=[f"secret{n % 4}" for n in range(12)])
    dataset = load(pd.concat([table, table[:3]]), case="patient_id")
    pooled = read_features(support.hdf5(bags), "slide_id", dataset, how)
    tiles = [np.concatenate(list(bags.values())[n::4]) for n in range(4)]
    assert pooled.sizes.tolist() == list(map(len, tiles))
    np.testing.assert_allclose(pooled.vectors, [getattr(t, how)(axis=0) for t in tiles], atol=1e-6)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", "f8", "i1"])
@pytest.mark.parametrize("how", ["mean", "max"])
def test_a_large_bag_is_pooled_in_blocks_to_the_same_vector(dtype, how):
    bag = np.random.default_rng(0).normal(90, 5, (1000, 7)).astype(dtype)
    pooled, digest = reduce_bag(bag, how)
    np.testing.assert_allclose(pooled, getattr(bag.astype(float), how)(axis=0), rtol=1e-6)
    file = support.hdf5({"a": bag}, dtype=dtype)
    stored = read_features(file, "slide_id", load(slides(1)[0].assign(slide_id="a")), how)
    assert (stored.vectors[0] == pooled).all()
    assert reduce_bag(np.asfortranarray(bag[::-1]), how)[1] == digest
    bag[999, 6] += 1
    assert reduce_bag(bag, how)[1] != digest


def test_a_npy_has_a_vector_for_each_row_of_a_case():
    table, bags = slides(shift=0.6)
    tiles = table.loc[table.index.repeat(list(map(len, bags.values())))]
    order = np.random.default_rng(0).permutation(len(tiles))
    tiles.iloc[order].to_csv("labels.csv", index=False)
    np.save("tiles.npy", np.concatenate(list(bags.values()))[order])
    names = ("tiles.npy", str(support.hdf5(bags)))
    entries = [{"encoder": name, "aggregate": how} for name in names for how in ("mean", "max")]
    found = [each.findings["Tumour"].score for each in scored(*entries, case="slide_id").candidates]
    assert found[:2] == found[2:]
    assert found[0] != found[1]


def test_the_identity_follows_the_content_and_not_the_layout_or_the_aggregate():
    table, bags = slides(8)
    dataset = load(table)

    def digest(path, how="mean"):
        return read_features(path, "slide_id", dataset, how).digest

    first = digest(support.hdf5(bags))
    assert digest(support.npz_per_id(shuffled(bags)), "max") == first
    swapped = dict(zip(bags, reversed(bags.values()), strict=True))
    assert digest(support.npz_per_id(swapped)) != first
    bags[table.slide_id[5]][1, 7] += 1e-3
    assert digest(support.hdf5(bags)) != first


def test_missing_repeated_and_blank_ids_are_all_named_by_row():
    table, bags = slides(8)
    ids = list(bags)
    folder = support.hdf5({f"a/{name}": bags[name] for name in ids[1:]} | {f"b/{ids[2]}": [1]})
    table.loc[4, "slide_id"] = ""
    message = refusal(folder, load(table))
    assert "In row 2, the id has no features." in message
    assert "In row 4, the id is repeated" in message
    assert "In row 6, `slide_id` is empty" in message


def test_every_bad_bag_is_named_by_row():
    table, bags = slides(9)
    ids = list(bags)
    bad = [np.empty((0, 12)), np.empty(0), np.ones((2, 5)), np.full((2, 12), np.nan)]
    folder = support.hdf5(bags | dict(zip(ids[1:], [*bad, np.ones((2, 2, 12))], strict=False)))
    (folder / f"{ids[6]}.h5").write_bytes(b"cut off")
    with h5py.File(folder / f"{ids[7]}.h5", "a") as opened:
        del opened["features"]
    message = refusal(folder, load(table))
    for words in (
        "rows 3, 4, the features are empty",
        "row 5, the features have 5 dimensions, and the first had 12",
        "row 6, the features hold NaN",
        "row 7, the features have 3 axes",
        "row 8, the features are in a file that is damaged",
        "row 9, the features are in a .h5 file with no `features`",
    ):
        assert words in message


class Trap:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_no_code_in_a_file_runs():
    import torch

    table, bags = slides(4)
    folder, dataset = support.clam(bags), load(table)
    torch.save(Trap(), folder / f"{table.slide_id[1]}.pt")
    assert "row 3, the features are in a .pt file that" in refusal(folder, dataset)
    np.savez("objects.npz", ids=np.array([Trap()] * 4), embeddings=np.ones((4, 3)))
    assert "dtype=str" in refusal("objects.npz", dataset)
    assert not Path("ran").exists()


def test_parquet_forms():
    table, bags = slides(4)
    dataset, ids, matrix = load(table), list(bags), np.stack([bag[:2] for bag in bags.values()])

    def write(**columns):
        pq.write_table(pa.table(columns), "f.parquet")
        return Path("f.parquet")

    def read(**columns):
        return read_features(write(**columns), None, dataset, "max").vectors

    tensor = pa.FixedShapeTensorArray.from_numpy_ndarray(matrix)
    assert (read(slide_id=pa.array(ids).dictionary_encode(), x=tensor) == matrix.max(1)).all()
    halves = pa.FixedSizeListArray.from_arrays(matrix[:, 0].astype(np.float16).ravel(), 12)
    assert (read(Slide_ID=ids, features=halves, box=[[1, 2]] * 4) == matrix[:, 0]).all()
    cells = [[1.0, 2.0], None, [], [1.0, None]]
    message = refusal(write(slide_id=ids, embedding=cells), dataset)
    assert "rows 3, 4, the features are empty" in message
    assert "row 5, the features hold NaN" in message
    # Labels that were saved beside the vectors must not be taken for dimensions.
    series = {name: [0.5] * 4 for name in ("f0", "f1", "label_0", "label_1")}
    assert "several: f0, label_0" in refusal(write(slide_id=ids, **series), dataset)
    assert "neither" in refusal(write(slide_id=ids, size=[0.5] * 4, target=[1.0] * 4), dataset)


def test_a_label_among_the_dimensions_is_refused():
    table, bags = slides()
    rows = np.column_stack([[bag[0] for bag in bags.values()], table.Tumour])
    file = support.wide_parquet(dict(zip(bags, rows, strict=True)))
    assert "Dimension 13 of the 13" in refusal(file, load(table))


def test_numbers_of_another_column_are_not_taken_for_the_key():
    table = slides(4)[0].assign(slide_id=[3, 2, 1, 0], id=range(4))
    file = support.parquet(dict.fromkeys(range(4), (1.0, 2.0)), key="id")
    assert "are named 'id', as a column of the label table is" in refusal(file, load(table))


def test_one_file_serves_several_test_sets():
    table, bags = slides(shift=0.6)
    table[:32].to_csv("north.csv", index=False)
    table[32:].rename(columns={"slide_id": "name"}).to_csv("south.csv", index=False)
    sets = [
        {"name": name, "labels": f"{name}.csv", "patient": "patient_id", "case": case}
        for name, case in (("south", "name"), ("north", "slide_id"))
    ]
    config = complete_config(Config.parse({**DATA, "data": sets}), None)
    dataset = load_data(config, needs_images=False)
    vectors = read_features(support.hdf5(bags), None, dataset, "max").vectors
    assert (np.roll(vectors, 32, axis=0) == [bag.max(axis=0) for bag in bags.values()]).all()
    del bags[table.slide_id[33]]
    assert "In row 3 of south, the id has no" in refusal(support.npz_per_id(bags), dataset, None)


@pytest.mark.parametrize("name", ["f.parquet", "f.npz"])
def test_a_damaged_file_is_named(name):
    Path(name).write_bytes(b"PAR1 cut off")
    assert f"{name} cannot be read as" in refusal(name, load(slides(4)[0]))


@pytest.mark.parametrize("sharing", ["one id", "two files", "part of a case"])
def test_copies_do_not_pass_as_independent_patients(sharing):
    table, bags = slides(120, shift=0, seed=1)
    twins = table.assign(patient_id=table.patient_id + "b")
    if sharing != "one id":
        twins["slide_id"] += "b"
        bags |= {f"{name}b": bag for name, bag in bags.items()}
    table = pd.concat([table, twins])
    if sharing == "part of a case":
        own = table.assign(slide_id=table.slide_id + "c")
        bags |= dict(zip(own.slide_id, slides(240, shift=0, seed=2)[1].values(), strict=True))
        bags = {name: bag / 20 if name.endswith("c") else bag for name, bag in bags.items()}
        table = pd.concat([table, own])
    table.to_csv("labels.csv", index=False)
    result = scored({"encoder": str(support.parquet(bags)), "key": "slide_id"}, case="patient_id")
    finding = result.candidates[0].findings["Tumour"]
    assert (result.verdict, finding.positive_patients) == ("blocked", 30)
    assert [note.code for note in result.notes].count("exact_copies") == 1


@pytest.mark.parametrize("name", ["slides", "slides/a.svs"])
def test_whole_slides_get_the_advice_to_tile_them(cli, name):
    Path("slides").mkdir()
    Path("slides/a.svs").touch()
    finished = cli("evaluate", name, "--labels", "labels.csv", expect=2)
    assert "Cut them into tiles" in " ".join((finished.out + finished.err).split())


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"encoder": "f.parquet", "pooling": "cls"}, "Only `aggregate` applies"),
        ({"encoder": "f.npy", "key": "slide_id"}, "has no ids"),
    ],
)
def test_an_entry_that_asks_for_what_a_file_cannot_do_is_refused(entry, words):
    with pytest.raises(InputError, match=words):
        scored(entry)


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f4", "<f8", "<i2"])
@pytest.mark.parametrize(
    ("of_file", "of_data"), [({}, {}), ({"userblock_size": 512}, {}), ({}, {"chunks": (7, 5)})]
)
def test_a_matrix_is_read_in_blocks_as_h5py_reads_it(dtype, of_file, of_data):
    matrix = np.random.default_rng(0).normal(0, 99, (300, 5)).astype(dtype)
    Path("bags").mkdir()
    with h5py.File("elsewhere.h5", "w", **of_file) as file:
        file.create_dataset("features", data=matrix, **of_data)
    with h5py.File("bags/a.h5", "w") as file:
        file["features"] = h5py.ExternalLink("../elsewhere.h5", "features")

    blocks = [(bag[:256], bag[256:512]) for bag in open_folder(Path("bags"), "id").read([0])]

    np.testing.assert_array_equal(np.concatenate(blocks[0]), matrix)
