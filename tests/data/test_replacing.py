"""A file is only replaced by one that is on the disk."""

import errno
import os

import pytest

from daskelm.data.writers.replacing import replacing


def test_a_file_that_cannot_be_flushed_replaces_nothing(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    (output := tmp_path / "model.zip").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with (
        pytest.raises(OSError, match="Input/output"),
        replacing(output, [".zip"], overwrite=True) as draft,
    ):
        draft.write_text("new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
