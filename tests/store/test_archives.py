"""A saved model as one ZIP file."""

import os
import zipfile
from contextlib import suppress

import numpy as np
import pytest

from daskelm import ELMRegressor, load, verify
from daskelm.errors import ConflictError, StoreError, StoreExistsError
from tests.helpers import assert_is_ridge, regression

X, Y = regression()


@pytest.fixture
def saved(tmp_path):
    ELMRegressor(10).fit(X, Y).save(tmp_path / "model.zip")
    return tmp_path / "model.zip"


def test_one_file_holds_a_whole_model(saved, tmp_path, daskelm):
    assert os.listdir(tmp_path) == ["model.zip"]
    assert_is_ridge(load(saved).remove_nodes([2]), X, Y)
    assert "is sound" in daskelm("verify model.zip")
    daskelm("save model.zip model.zarr")
    assert_is_ridge(load("model.zarr", "r+").remove_nodes([3]), X, Y)


def test_it_is_only_ever_replaced_whole_and_when_asked(saved, tmp_path):
    other, reader, before = ELMRegressor(5).fit(X, Y), load(saved), saved.read_bytes()
    with pytest.raises(StoreError, match="only save can write"):
        load(saved, "r+")
    with pytest.raises(StoreError, match="only save can write"):
        ELMRegressor(5).fit(X, Y, store=tmp_path / "new.zip")
    with pytest.raises(StoreExistsError, match="overwrite=True"):
        other.save(saved)
    with zipfile.ZipFile(tmp_path / "mine.zip", "w") as archive:
        archive.writestr("notes.txt", "mine")
    with pytest.raises(StoreExistsError, match="never overwritten"):
        other.save(tmp_path / "mine.zip", overwrite=True)
    assert (saved.read_bytes(), sorted(os.listdir(tmp_path))) == (before, ["mine.zip", "model.zip"])
    other.save(saved, overwrite=True)
    assert len(load(saved).node_ids_) == 5
    with pytest.raises(ConflictError, match="Load it again"):
        reader.remove_nodes([0]).predict(X)


def test_damage_is_an_error_or_harmless(saved):
    content, expected = saved.read_bytes(), load(saved).remove_nodes([0]).predict(X)
    saved.write_bytes(content[:-30])
    with pytest.raises(StoreError, match="cut short"):
        verify(saved)
    for place in np.random.default_rng(0).integers(len(content), size=20):
        saved.write_bytes(content[:place] + bytes([content[place] ^ 8]) + content[place + 1 :])
        with suppress(StoreError):
            np.testing.assert_array_equal(load(saved).remove_nodes([0]).predict(X), expected)


def test_a_folder_whose_name_ends_in_zip_stays_a_store(tmp_path):
    (folder := tmp_path / "model.zip").mkdir()
    ELMRegressor(10).fit(X, Y, store=folder)
    assert_is_ridge(load(folder, "r+").add_nodes(2), X, Y)
