import json
import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import xarray as xr
import zarr

from daskelm import ELMRegressor, load, read
from daskelm.cli.arguments import infer_task
from tests.helpers import assert_is_ridge, classification, regression, write_group


def test_every_command(daskelm):
    x, y = regression(900)
    write_group("first.zarr", X=x[:600], y=y[:600])
    write_group("more.zarr", X=x[600:], y=y[600:])
    write_group("some.zarr", X=x[:100], y=y[:100])
    facts = json.loads(daskelm("fit first.zarr --target y --model m.zarr --nodes 20 --cv 3 --json"))
    assert (facts["task"], facts["rows"], facts["holds_training_rows"]) == ("regression", 600, True)
    shutil.rmtree("first.zarr")
    assert "30 active" in daskelm("add-nodes m.zarr 10")
    assert "25 active, 5 parked" in daskelm("remove-nodes m.zarr --ids 3,17,20-22")
    assert "26 active" in daskelm("restore-nodes m.zarr --ids 3")
    assert "Rows: 900" in daskelm("add-rows m.zarr more.zarr")
    assert "Rows: 800" in daskelm("forget m.zarr some.zarr")
    assert "k-fold" in daskelm("tune m.zarr")
    assert "RMSE" in daskelm("grow m.zarr --max-nodes 60")
    assert "12 active" in daskelm("prune m.zarr --keep 12")
    assert "parked" not in daskelm("compact m.zarr")
    assert "Alpha: 0.5" in daskelm("set-alpha m.zarr 0.5")
    assert "a copy of the training rows (" in daskelm("info m.zarr")
    daskelm("save m.zarr light.zarr")
    assert "no training rows" in daskelm("info light.zarr")
    model = load("light.zarr")
    assert_is_ridge(model, x[100:], y[100:])
    scores = json.loads(daskelm("score light.zarr more.zarr --json"))
    assert scores["r2"] == pytest.approx(model.score(x[600:], y[600:]))


def test_predictions_read_back_equal_and_replace_nothing_unasked(daskelm):
    x, y = classification()
    group = write_group("data.zarr", 70, a=x[:, :4], label=y)
    group.create_array("b", data=x[:, 4:], chunks=(33, 1))
    assert "classification, 3 classes (inferred" in daskelm(
        "fit data.zarr --target label --model m.zarr --nodes 20"
    )
    daskelm("predict m.zarr data.zarr --output out.zarr --proba")
    written = zarr.open_group("out.zarr")
    assert written["prediction"][:].tolist() == load("m.zarr").predict(x).tolist()
    np.testing.assert_allclose(written["probability"][:], load("m.zarr").predict_proba(x))
    assert "--overwrite" in daskelm("predict m.zarr data.zarr -o out.zarr", fails=True)
    assert "never" in daskelm("predict m.zarr data.zarr -o data.zarr --overwrite", fails=True)
    group["b"][599, 1] = np.inf
    assert "'b[1]'" in daskelm("predict m.zarr data.zarr -o out.zarr --overwrite", fails=True)
    assert "probability" in zarr.open_group("out.zarr")
    assert sorted(os.listdir()) == ["data.zarr", "m.zarr", "out.zarr"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit data.zarr --target z --model n.zarr", "Its arrays are: X, y"),
        ("fit absent.zarr --target y --model n.zarr", "no data at"),
        ("fit data.zarr --target y --model m.zarr", "--overwrite"),
        ("fit data.zarr --target y --model n.zarr --task ranking", "--task must be"),
        ("info data.zarr", "not a daskelm model"),
        ("remove-nodes m.zarr --ids 1,x", "ids and ranges"),
        ("score m.zarr data.zarr", "--target"),
    ],
)
def test_errors_are_messages(daskelm, line, cause):
    x, y = regression()
    write_group("data.zarr", X=x, y=y)
    ELMRegressor(5).fit(x, y, store="m.zarr")
    assert cause in daskelm(line, fails=True)


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (np.arange(1000) % 10, "classification"),
        (np.array([-1.0, 1.0] * 9), "classification"),
        (np.array(["a", "b", "c"]), "classification"),
        (np.arange(1000), "regression"),
        (np.random.default_rng(0).poisson(3, 1000), "regression"),
        (np.array([0.5, 1.0] * 9), "regression"),
    ],
)
def test_the_task_is_inferred(y, task):
    assert infer_task(y) == task


def test_read_takes_variables_but_not_coordinates_and_decodes_them(tmp_path):
    x, y = regression(50, 2)
    data = xr.Dataset(
        {"b": ("t", x[:, 1]), "a": ("t", x[:, 0]), "y": ("t", y)}, {"t": np.arange(50)}
    )
    packing = {"a": {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -32768}}
    data.to_zarr(tmp_path / "data.zarr", encoding=packing, consolidated=False)
    features, target = read(tmp_path / "data.zarr", target="y")
    model = ELMRegressor(5).fit(features, target)
    assert list(model.feature_names_in_) == ["a", "b"]
    assert_is_ridge(model, np.c_[x[:, 0].round(2), x[:, 1]], y)


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "daskelm", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "add-nodes" in result.stdout
    assert not {"numpy", "dask", "sklearn"} & set(result.stderr.split())


def test_commands_do_without_scikit_learn(tmp_path):
    x, y = regression()
    write_group(tmp_path / "data.zarr", x=x, y=y)
    for line in ["fit data.zarr --target y --model model.zarr --nodes 20", "tune model.zarr"]:
        command = [sys.executable, "-X", "importtime", "-m", "daskelm", *line.split()]
        result = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path)
        assert {"numpy", "sklearn"} & set(result.stderr.split()) == {"numpy"}


def test_the_demo_shows_progress_on_a_terminal():
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "DASK_NUM_WORKERS": "1"}
    program = (  # which draws often, however fast the machine is
        "from daskelm.views import progress_bars as bars; from daskelm.cli.app import main;"
        "bars.FIRST_SECONDS = bars._REDRAW_SECONDS = 0.02; main()"
    )
    command = [sys.executable, "-c", program, "demo"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=environment) as demo:
        os.close(theirs)
        drawn = b""
        with suppress(OSError), os.fdopen(ours, "rb", 0) as terminal:  # Linux ends it with an error
            while more := terminal.read(4096):
                drawn += more
        scores = [float(line.split()[1][:-1]) for line in demo.stdout if line.startswith(b"r2 0")]
    assert demo.returncode == 0
    assert scores[0] < scores[1] > scores[2]
    assert b"Adding nodes: 0 of 100,000 rows" in drawn
