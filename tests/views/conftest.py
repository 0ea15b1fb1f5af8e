"""JupyterLab on loopback, in headless Chromium, for the tests under `make test-browser`."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent
from typing import Any
from uuid import uuid4

import pytest

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
QUIET += ["--disable-gpu", "--disable-quic", "--no-first-run"]
RUN_CELL = """async ([index, code]) => {
    const notebook = jupyterapp.shell.currentWidget.content;
    notebook.activeCellIndex = index;
    notebook.activeCell.model.sharedModel.setSource(code);
    window.running = jupyterapp.commands.execute("notebook:run-cell");
}"""


@dataclass
class Lab:
    """A notebook of two cells."""

    page: Any
    folder: Path

    def start(self, code, cell=0):
        self.page.evaluate(RUN_CELL, [cell, dedent(code)])

    def finish(self, cell=0):
        """Waits for the cell, and gives its text."""
        succeeded = self.page.evaluate("window.running")
        text = self.output(cell).inner_text().strip()
        assert succeeded, text
        return text

    def run(self, code, cell=0):
        self.start(code, cell)
        return self.finish(cell)

    def ask(self, expression):
        """Its value in the kernel, by way of the second cell."""
        answer = self.folder / "answer.json"
        self.run(f"import json; _ = open('answer.json', 'w').write(json.dumps({expression}))", 1)
        return json.loads(answer.read_text())

    def output(self, cell=0):
        return self.page.locator(".jp-Cell .jp-OutputArea").nth(cell)

    def set_theme(self, name):
        theme = f"JupyterLab {name}"
        self.page.evaluate(
            "theme => jupyterapp.commands.execute('apputils:change-theme', {theme})", theme
        )
        self.page.locator(f"body[data-jp-theme-name='{theme}']").wait_for(state="attached")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def lab(chromium, tmp_path_factory):
    import nbformat

    folder = tmp_path_factory.mktemp("lab")
    content = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell() for _ in range(2)])
    content.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(content, folder / "board.ipynb")
    token, home = uuid4().hex, str(folder / "jupyter")
    places = ["JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"]
    places += ["JUPYTERLAB_WORKSPACES_DIR", "JUPYTERLAB_SETTINGS_DIR"]
    environment = os.environ | dict.fromkeys(places, home) | {"JUPYTER_TOKEN": token}
    environment["PYTHONPATH"] = str(Path(__file__).parents[2])
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    options += ["--LabApp.extension_manager=readonly", "--LabApp.news_url=None"]
    options += ["--expose-app-in-browser", "--log-level=ERROR"]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=folder, env=environment) as server:
        try:
            while not [*folder.glob("jupyter/jpserver-*.html")]:
                assert server.poll() is None
                time.sleep(0.2)
            port = json.loads(next(folder.glob("jupyter/jpserver-*.json")).read_text())["port"]
            page = chromium.new_page(viewport={"width": 1100, "height": 1800})
            page.set_default_timeout(60_000)
            page.goto(f"http://127.0.0.1:{port}/doc/tree/board.ipynb?token={token}")
            page.get_by_text("| Idle").wait_for()
            yield Lab(page, folder)
            page.close()
        finally:
            server.terminate()
