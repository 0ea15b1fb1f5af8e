"""The dashboard in real JupyterLab, in headless Chromium. Run by `make test-browser`."""

import json
import os
import shutil
import subprocess
import sys
import time
from uuid import uuid4

import pytest

from daskelm import ELMRegressor, load
from datasets import synthetic

pytestmark = pytest.mark.browser
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture
def notebook(tmp_path):
    """The address of a notebook that shows the model in tmp_path and its dashboard."""
    import nbformat

    cell = 'import daskelm\nm = daskelm.load("model.zarr", "r+")\ndisplay(m)\nm.dashboard()'
    content = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)])
    content.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(content, tmp_path / "board.ipynb")
    token, home = uuid4().hex, str(tmp_path / "jupyter")
    folders = ["RUNTIME_DIR", "CONFIG_DIR", "DATA_DIR"]
    environment = (
        os.environ | {f"JUPYTER_{name}": home for name in folders} | {"JUPYTER_TOKEN": token}
    )
    environment |= {"JUPYTERLAB_WORKSPACES_DIR": home, "JUPYTERLAB_SETTINGS_DIR": home}
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--LabApp.news_url=None",
    ]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    options += ["--LabApp.extension_manager=readonly"]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=tmp_path, env=environment) as server:
        while not (found := [*tmp_path.glob("jupyter/jpserver-*.html")]):
            assert server.poll() is None
            time.sleep(0.2)
        port = json.loads(next(found[0].parent.glob("jpserver-*.json")).read_text())["port"]
        yield f"http://127.0.0.1:{port}/doc/tree/board.ipynb?token={token}"
        server.terminate()


@pytest.mark.parametrize(("n_rows", "cv"), [(20_000, None), (1_000_000, 5)])
def test_sliders_and_adding_nodes(notebook, tmp_path, store, n_rows, cv):
    from playwright.sync_api import expect, sync_playwright

    ELMRegressor(1024, cv=cv).fit(*synthetic.generate(n_rows, 30), store=store)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1000, "height": 1150})
        page.goto(notebook)
        page.get_by_text("| Idle").wait_for(timeout=60_000)
        page.locator(".jp-Cell .cm-content").first.click()
        page.keyboard.press("Control+Enter")
        curve = page.locator(".jp-OutputArea svg[role=img]")
        curve.wait_for(timeout=60_000)
        for slider in page.locator(".noUi-handle").all():
            slider.focus()
            waits = [_answer_time(page, curve) for _ in range(9)]
            assert max(waits) < float("inf")
            print(f"{n_rows:,} rows: a slider answers in {sorted(waits)[4]:.0f} ms (median)")
        before = curve.locator("polyline").get_attribute("points")
        page.get_by_role("button", name="Add nodes").click()
        page.get_by_text("Added 128 nodes").wait_for(timeout=120_000)
        expect(curve.locator("polyline")).not_to_have_attribute("points", before)
        assert len(load(store).node_ids_) == 1024
        page.screenshot(path=tmp_path / "page.png")
        page.locator(".widget-vbox").screenshot(path=tmp_path / "dashboard.png")
        page.get_by_role("button", name="Apply").click()
        page.get_by_text("Applied to the model").wait_for()
    assert len(load(store).node_ids_) == 1024 - 9 + 128


def _answer_time(page, curve):
    """Milliseconds from a key press to the new score, which is sent after the curve."""
    curve.evaluate("""svg => { window.answer = new Promise(resolve => {
        let start;
        const once = {capture: true, once: true};
        document.addEventListener("keydown", () => start = performance.now(), once);
        new MutationObserver(() => resolve(performance.now() - start))
            .observe(svg.closest(".widget-vbox").children[1], {childList: true, subtree: true});
        setTimeout(() => resolve(Infinity), 5000);
    }) }""")
    page.keyboard.press("ArrowLeft")
    milliseconds = page.evaluate("window.answer")
    page.wait_for_timeout(300)
    return milliseconds
