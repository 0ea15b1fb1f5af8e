import subprocess
import sys
from pathlib import Path

import onnx

ROOT = Path(__file__).parents[1]


def graphs(folder):
    return {path.name: onnx.load(path).graph for path in folder.glob("*.onnx")}


def test_the_shipped_kernels_are_those_that_the_script_writes(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/write_kernels.py", tmp_path], check=True)
    assert graphs(tmp_path) == graphs(ROOT / "daskelm/linalg/backends/kernels") != {}
