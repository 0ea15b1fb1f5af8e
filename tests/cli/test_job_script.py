"""One task of the example job array, run without a batch system."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from daskelm import ELMRegressor, load

SCRIPT = Path(__file__).parents[2] / "examples" / "fit_parts.sbatch"


def test_a_part_is_made_again_if_its_file_was_replaced_under_an_old_date(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 2)), columns=["x", "y"])
    ELMRegressor(4).fit(table[["x"]], table.y, store=tmp_path / "model")
    (tmp_path / "files").write_text("rows.parquet\n")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run_task():
        environment = os.environ | {"SLURM_ARRAY_TASK_ID": "1", "PATH": path}
        command = ["bash", SCRIPT, "model", "files", "parts"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    for n_rows in 40, 60:
        table[:n_rows].to_parquet(tmp_path / "rows.parquet")
        os.utime(tmp_path / "rows.parquet", (0, 0))
        run_task()
        assert load(tmp_path / "parts" / "part-rows.parquet.zarr").n_samples_seen_ == n_rows
    assert "has 60 rows" not in run_task()
