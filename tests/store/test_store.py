"""The store holds the old model or the new one, and damage is an error."""

import json
import os
import shutil

import numpy as np
import pytest
import xarray as xr
import zarr

from daskelm import ELMClassifier, ELMRegressor, load
from daskelm.errors import ConflictError, DamagedStoreError, InputError, NotAModelError, StoreError
from daskelm.store import documents
from daskelm.store.folders import folder_at
from tests.helpers import assert_is_ridge, classification, files_of, regression, write_group


def test_a_loaded_model_is_the_same(store):
    x, y = classification()
    model = ELMClassifier(20, class_weight={"cat": 2}, scaling=(0, 2), cv=3).fit(x, y, store=store)
    loaded = load(store)
    assert type(loaded) is ELMClassifier
    assert loaded.get_params() == model.get_params()
    assert loaded.history_ == model.history_
    np.testing.assert_array_equal(loaded.decision_function(x), model.decision_function(x))
    xr.testing.assert_identical(loaded.statistics_, model.statistics_)


def test_zarr_and_xarray_can_read_a_store(store):
    x, y = classification(9001)
    model = ELMClassifier(20).fit(x, y, store=store, keep="hidden")
    root = zarr.open_group(store, mode="r")
    arrays = [(k, a[...]) for k, a in root.members(max_depth=None) if isinstance(a, zarr.Array)]

    def joined(name, axis=0):
        return np.concatenate([a for key, a in arrays if key.endswith(f"/{name}")], axis)

    np.testing.assert_array_equal(joined("x"), x)
    np.testing.assert_allclose(joined("h").T, model.hidden(x), atol=1e-5)
    np.testing.assert_array_equal(joined("hh"), model.statistics_.hh)
    (nodes,) = (path.parent for path in store.glob("nodes/0*/weights"))
    assert dict(xr.open_zarr(nodes, consolidated=False).weights.sizes) == {"node": 20, "feature": 6}


def test_a_plain_load_never_writes(store):
    x, y = regression()
    ELMRegressor(20).fit(x[:500], y[:500], store=store, keep="hidden")
    before = files_of(store)
    model = load(store).partial_fit(x[500:], y[500:]).forget(x[:20], y[:20]).add_nodes(5).compact()
    assert_is_ridge(model, x[20:], y[20:])
    assert files_of(store) == before


def test_save_drops_the_rows_and_refuses_the_model_s_own_store(store, tmp_path):
    x, y = classification()
    model = ELMClassifier(20).fit(x, y, store=store)
    model.save(tmp_path / "light.zarr")
    contents = b"".join(content for content, _ in files_of(tmp_path / "light.zarr").values())
    assert not any(row.tobytes() in contents for row in x)
    assert_is_ridge(load(tmp_path / "light.zarr").remove_nodes([1]), x, y)
    (tmp_path / "alias").symlink_to(store)
    for estimator in (model, load(store)):
        with pytest.raises(StoreError, match="own store"):
            estimator.save(tmp_path / "alias", overwrite=True)


def test_a_fit_without_a_store_detaches(store):
    model = ELMRegressor(20).fit(*regression(), store=store)
    before = files_of(store)
    model.fit(*regression(seed=1)).remove_nodes([0])
    assert files_of(store) == before


def test_overwrite_replaces_only_a_model_and_only_once_complete(store, tmp_path):
    x, y = regression()
    ELMRegressor(20).fit(x, y, store=store)
    write_group(tmp_path / "data.zarr", x=x)
    (tmp_path / "notes.txt").write_text("mine")
    before = files_of(tmp_path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        ELMRegressor(5).fit(x, y, store=store)
    for path in (tmp_path, tmp_path / "data.zarr", tmp_path / "notes.txt"):
        with pytest.raises(FileExistsError, match="never overwritten"):
            ELMRegressor(5).fit(x, y, store=path, overwrite=True)
    for path in (store, tmp_path / "new.zarr"):
        with pytest.raises(InputError, match="NaN"):
            ELMRegressor(5).fit(x, np.r_[y[:-1], np.nan], store=path, overwrite=True)
    assert files_of(tmp_path) == before
    ELMRegressor(5).fit(x, y, store=store, overwrite=True)
    assert len(load(store).node_ids_) == 5
    assert len(files_of(store)) == sum(path.parts[0] == store.name for path in before)


def test_a_path_that_is_not_a_model(tmp_path):
    write_group(tmp_path / "data.zarr", x=np.ones(3))
    for name, cause in [("data.zarr", "not a daskelm model"), ("absent", "does not exist")]:
        with pytest.raises(NotAModelError, match=cause):
            load(tmp_path / name)


def test_of_two_writers_the_second_is_told(store):
    x, y = regression()
    first, second = ELMRegressor(20).fit(x, y, store=store), load(store, "r+")
    first.add_nodes(3)
    with pytest.raises(ConflictError, match="Load it again"):
        second.remove_nodes([0])
    assert (len(load(store).node_ids_), len(second.node_ids_)) == (23, 20)


@pytest.mark.parametrize("damage", ["delete", "truncate", "flip", "zero"])
def test_every_damaged_chunk_or_manifest_is_an_error(store, tmp_path, damage):
    x, y = classification()
    ELMClassifier(20).fit(x, y, store=store, keep="hidden")
    for path in [*store.rglob("c.*"), *store.glob("commits/0*/zarr.json")]:
        copy = shutil.copytree(store, tmp_path / "copy", dirs_exist_ok=True)
        victim, content = copy / path.relative_to(store), bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        victim.write_bytes(
            {"truncate": content[:-1], "zero": bytes(len(content))}.get(damage, content)
        )
        if damage == "delete":
            victim.unlink()
        with pytest.raises(DamagedStoreError):
            load(copy).add_nodes(1)


def test_a_newer_format_is_refused(store):
    ELMRegressor(5).fit(*regression(), store=store)
    path = store / "commits" / "000001" / "zarr.json"
    document = json.loads(path.read_text())
    manifest = document["attributes"]
    manifest["format"] += 1
    del manifest["checksum"]
    path.write_bytes(documents.sealed(manifest))
    with pytest.raises(StoreError, match="Upgrade daskelm"):
        load(store)


def test_a_store_can_be_moved_and_outlives_a_change_of_directory(tmp_path, monkeypatch):
    x, y = regression()
    monkeypatch.chdir(tmp_path)
    model = ELMRegressor(5).fit(x, y, store="model.zarr")
    monkeypatch.chdir(tmp_path.parent)
    model.add_nodes(1)
    moved = (tmp_path / "model.zarr").rename(tmp_path / "moved.zarr")
    assert_is_ridge(load(moved, "r+").add_nodes(1), x, y)


@pytest.mark.parametrize("can_link", [True, False])
def test_a_copied_file_outlives_its_source_and_may_be_copied_again(tmp_path, monkeypatch, can_link):
    source, target = folder_at(tmp_path / "a"), folder_at(tmp_path / "b")
    source.create("x/c", b"rows"), target.create("zarr.json", b"")
    if not can_link:
        monkeypatch.setattr(os, "link", lambda *_: os.rmdir(tmp_path))  # an OSError
    for _ in range(2):
        target.copy_from(source, "x/c", "y/c")
    assert (tmp_path / "a/x/c").samefile(tmp_path / "b/y/c") == can_link
    source.remove("x")
    assert target.read("y/c").tobytes() == b"rows"


def test_a_store_that_was_made_anew_is_not_taken_for_the_old_one(store):
    first = ELMRegressor(5).fit(*regression(), store=store)
    shutil.rmtree(store)
    ELMRegressor(6).fit(*regression(), store=store)
    with pytest.raises(ConflictError):
        first.set_alpha(1.0)
