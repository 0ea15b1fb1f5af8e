"""The manual's examples and the notebooks run."""

import json
import os
import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples_in(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("page", [*filter(examples_in, PAGES)], ids=lambda page: page.stem)
def test_a_page_s_examples(page, daskelm):
    plt.switch_backend("agg")
    names = {}
    for language, code in examples_in(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for line in code.splitlines():
                assert daskelm(line.removeprefix("daskelm "))


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#:]+)#?([^):]*)\)", page.read_text("utf-8")):
            assert (page.parent / path).exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text("utf-8"), re.M)
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "name", ["laptop", "maps", pytest.param("job_queue", marks=pytest.mark.slurm)]
)
def test_a_notebook(name, tmp_path):
    notebook = nbformat.read(ROOT / "examples" / f"{name}.ipynb", 4)
    (tmp_path / "dask.yaml").write_text(json.dumps({"jobqueue": {"slurm": {"interface": "lan"}}}))
    environment = os.environ | {"DASK_CONFIG": str(tmp_path / "dask.yaml")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    client = NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}})
    client.execute(env=environment)
    assert "ELMRegressor</strong>" in json.dumps(notebook)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_time_series_example(tmp_path, monkeypatch, capsys):
    noise = np.random.default_rng(0).normal(0, 10, 1500)
    np.savetxt(tmp_path / "series.csv", 80 * np.sin(np.arange(1500) / 42) ** 2 + noise)
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "series.csv")])
    runpy.run_path(str(ROOT / "examples" / "sunspots.py"))
    *ours, naive = map(float, re.findall(r"RMSE (.*)", capsys.readouterr().out))
    assert len(ours) == 2
    assert max(ours) < 0.9 * naive
