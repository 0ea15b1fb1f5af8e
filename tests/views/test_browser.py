"""The dashboard, progress and the report in a real browser. Run by `make test-browser`."""

import re
import time

import numpy as np
import pytest

from daskelm import ELMClassifier, load
from tests.helpers import files_of, shop

pytestmark = pytest.mark.browser
SETUP = """
import os, time, numpy as np, dask, dask.array as da
from daskelm import *
from datasets import synthetic
long_X, long_y = synthetic.generate(120_000, 8)
X, y = long_X[:6000], long_y[:6000]

def held_up(block, block_id=None):
    "The last chunk waits for the test to have seen the progress."
    while block_id[0] == 5 and not os.path.exists("go"):
        time.sleep(0.05)
    return block

slow = da.from_array(long_X, (20_000, -1)).map_blocks(held_up, meta=X[:0])
"""


@pytest.fixture(scope="module", autouse=True)
def _setup(lab):
    from playwright.sync_api import expect

    expect.set_options(timeout=120_000)
    lab.run(SETUP)


class Board:
    """The dashboard of `m`, which the code makes."""

    def __init__(self, lab, code, rows=""):
        lab.run(f"{code}\nm.dashboard({rows})")
        self.page, self.root = lab.page, lab.output().locator(".daskelm")
        self.see("nodes, alpha")

    def button(self, name):
        return self.root.get_by_role("button", name=name)

    def see(self, text):
        self.root.get_by_text(text).first.wait_for()
        self.root.locator("button:enabled", has_text="Add nodes").wait_for()

    def press(self, name, outcome):
        self.button(name).click()
        self.see(outcome)

    def set_size(self, size):
        self.root.locator(".widget-readout").first.fill(str(size))
        self.page.keyboard.press("Enter")
        self.see(re.compile(f"^{size:,} nodes, alpha"))

    def open(self, title):
        self.root.locator(".lm-TabBar-tab", has_text=title).click()

    @property
    def text(self):
        return self.root.inner_text()

    @property
    def alpha(self):
        return re.search(r"nodes, alpha (\S+)", self.text)[1]

    def score(self, name):
        return [*map(float, re.search(rf"{name}\t(\S+)\t(\S+)", self.text).groups())]


def stored(options="", mode="r+"):
    fit = f"ELMRegressor(64, {options}).fit(X, y, store='m.zarr', overwrite=True)"
    return f"{fit}; m = load('m.zarr', '{mode}')"


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_apply_says_whether_it_has_saved(lab, mode):
    board, store = Board(lab, stored(mode=mode)), lab.folder / "m.zarr"
    before = files_of(store)
    board.set_size(40)
    board.press("Apply", "Nothing was saved" if mode == "r" else "and saved in")
    assert lab.ask("len(m.node_ids_)") == 40
    assert len(load(store).node_ids_) == (64 if mode == "r" else 40)
    assert (files_of(store) == before) == (mode == "r")


def test_apply_stores_the_alpha_that_it_shows_and_fixes_only_one_that_was_moved(lab):
    board, store = Board(lab, stored()), lab.folder / "m.zarr"
    board.set_size(10)
    shown = board.alpha
    board.press("Apply", "Applied to the model")
    assert (f"{load(store).alpha_:.4g}", load(store).info()["alpha_is_auto"]) == (shown, True)
    board.root.locator(".noUi-handle").nth(1).press("ArrowRight")
    board.see("Not applied yet")
    board.root.get_by_text(f"alpha {shown}").wait_for(state="detached")
    shown = board.root.locator(".widget-readout").nth(1).inner_text()
    board.press("Apply", "Applied to the model")
    assert (load(store).alpha_, load(store).info()["alpha_is_auto"]) == (float(shown), False)


@pytest.mark.parametrize("cv", [None, 5])
def test_the_error_after_pruning_is_honest_or_absent(lab, cv):
    noise = "N = np.random.default_rng(0).normal(size=(1500, 21))"
    fit = f"ELMRegressor(1000, init='random', alpha=1.0, cv={cv}).fit(N[:, 1:], N[:, 0])"
    board = Board(lab, f"{noise}; m = {fit}")
    board.set_size(200)
    board.press("Prune", "Kept the 200")
    if cv:
        error, baseline = board.score("RMSE")
        assert error > baseline  # nothing can be learned from noise
    else:
        assert "There is no validation score" in board.text
        assert "RMSE" not in board.text


def test_undo_takes_back_one_step_and_applied_does_not_stay(lab):
    board = Board(lab, stored())
    assert board.button("Undo").is_disabled()
    board.press("Add nodes", "Added 128")
    board.set_size(100)
    board.button("Undo").dblclick()
    board.see("Undid the change of size")
    board.press("Apply", "Applied to the model")
    assert lab.ask("len(m.node_ids_)") == 192
    assert board.button("Undo").is_disabled()
    board.set_size(50)
    assert "Applied" not in board.text
    assert "Not applied yet" in board.text


@pytest.mark.parametrize("pause", [0, 300])
def test_a_double_click_adds_nodes_once(lab, pause):
    board = Board(lab, stored("init='random'"))
    board.root.locator("select").select_option("random")
    box = board.button("Add nodes").bounding_box()
    for _ in range(2):
        lab.page.mouse.click(box["x"] + 20, box["y"] + 10)
        time.sleep(pause / 1000)
    board.see("Added 128")
    board.press("Apply", "Applied to the model")
    assert lab.ask("len(m.node_ids_)") == 192


def test_a_guided_addition_never_looks_stalled(lab):
    board = Board(
        lab, "A, b = synthetic.generate(200_000, 30); m = ELMRegressor(64).fit(A, b)", "A, b"
    )
    board.root.locator("input[type=number]").fill("1500")
    board.button("Add nodes").click()
    times, texts = [time.monotonic()], [""]
    while "Added 1,500" not in (text := board.text):
        assert time.monotonic() < times[-1] + 3, texts[-1]
        if text != texts[-1]:
            times, texts = [*times, time.monotonic()], [*texts, text]
        time.sleep(0.05)
    print(f"{times[-1] - times[0]:.1f} s; the longest stillness was {np.diff(times).max():.1f} s")
    assert any("Choosing" in text for text in texts)


def test_prune_takes_a_size_that_reaches_into_the_reserve(lab):
    board = Board(lab, stored("reserve=64"))
    board.set_size(100)
    board.press("Prune", "Kept the 100 most useful of 128")
    board.press("Apply", "Applied to the model")
    assert lab.ask("len(m.node_ids_)") == 100


def test_a_classifier_s_dashboard_fits_600_pixels_in_the_dark_theme(lab):
    # Batches that have chosen guided nodes get no error to plot.
    fit = "fit(X, y > np.quantile(y, 0.7), batch=np.arange(6000) // 1000)"
    board = Board(lab, f"m = ELMClassifier(64, init='random').{fit}")
    lab.page.set_viewport_size({"width": 600, "height": 1800})
    lab.set_theme("Dark")
    accuracy, baseline = board.score("accuracy")
    assert accuracy > baseline == pytest.approx(0.7, abs=0.06)
    for title, caption in [("Importance", "worth"), ("Batches", "drift"), ("Confusion", "are red")]:
        board.open(title)
        board.root.locator("figcaption", has_text=caption).wait_for()
    ends = "all => all.map(each => each.getBoundingClientRect().right)"
    assert max(board.root.locator("svg, button, .widget-readout").evaluate_all(ends)) <= 600
    label = board.root.locator("svg text", has_text="nodes")
    assert "(255, 255, 255" in label.evaluate("text => getComputedStyle(text).fill")
    lab.page.set_viewport_size({"width": 1100, "height": 1800})
    lab.set_theme("Light")


@pytest.mark.parametrize("has_client", [False, True])
@pytest.mark.parametrize(
    ("call", "shown"),
    [
        (
            "ELMRegressor(256).fit(slow, long_y)",
            r"rows: \S+ of 120,000 rows, about 0:00:\d\d left",
        ),
        ("MLPRegressor(tol=0.5).fit(slow, long_y)", r"of 120,000 rows"),
        (
            "ELMRegressor(64, cv=3).fit(long_X, long_y).grow(96, slow, long_y)",
            "validation RMSE",
        ),
    ],
)
def test_a_cell_shows_progress_and_then_clears_it(lab, has_client, call, shown):
    (lab.folder / "go").unlink(missing_ok=True)
    client = 'Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)'
    lab.start(f"""
        from contextlib import nullcontext
        from distributed import Client
        with {client if has_client else "nullcontext()"}:
            _ = {call}
    """)
    try:
        lab.output().get_by_text(re.compile(shown)).wait_for(timeout=60_000)
    finally:
        (lab.folder / "go").touch()
    lab.finish()
    lab.output().locator("progress").wait_for(state="detached")
    assert lab.output().inner_text().strip() == ""


@pytest.mark.parametrize(
    "call",
    [
        "with dask.config.set({'daskelm.progress': False}): ELMRegressor(8).fit(slow, long_y)",
        "_ = cross_val_score(Slow(8), X, y, cv=[(np.arange(99), np.arange(99))])",
    ],
)
def test_progress_can_be_turned_off_and_stays_out_of_searches(lab, call):
    (lab.folder / "go").unlink(missing_ok=True)
    lab.run(f"""
        import threading
        from sklearn.model_selection import cross_val_score
        class Slow(ELMRegressor):
            def fit(self, *_):
                return super().fit(slow, long_y)
        threading.Timer(3, open, ["go", "w"]).start()
        {call}
    """)
    assert lab.output().locator(".jp-OutputArea-child").count() == 0


@pytest.mark.parametrize(("n_rows", "cv"), [(20_000, None), (1_000_000, 5)])
def test_the_sliders_answer_whatever_the_number_of_rows(lab, n_rows, cv):
    fit = f"ELMRegressor(1024, init='random', cv={cv}).fit(*synthetic.generate({n_rows}, 30))"
    board = Board(lab, f"m = {fit}")
    for slider in board.root.locator(".noUi-handle").all():
        slider.focus()
        waits = [_answer_time(board) for _ in range(9)]
        print(f"{n_rows:,} rows: a slider answers in {np.median(waits):.0f} ms (median)")
    board.see("1,015 nodes")


def _answer_time(board):
    """Milliseconds from a key press to the new score."""
    board.root.evaluate("""root => { window.answer = new Promise(resolve => {
        let start;
        const once = {capture: true, once: true};
        document.addEventListener("keydown", () => start = performance.now(), once);
        new MutationObserver(() => resolve(performance.now() - start))
            .observe(root.querySelector(".widget-html"), {childList: true, subtree: true});
    }) }""")
    board.page.keyboard.press("ArrowLeft")
    milliseconds = board.page.evaluate("window.answer")
    board.see("Not applied yet")
    return milliseconds


def test_the_report_fits_375_pixels(chromium):
    x, y = shop()
    x, y = x.rename(columns={"price": "a_long_name_" * 8}), np.where(y > 5, "dear" * 20, "cheap")
    page = chromium.new_page(viewport={"width": 375, "height": 700})
    page.set_content(ELMClassifier(20).fit(x, y).report(x, y))
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert min(page.locator("img").evaluate_all("all => all.map(each => each.width)")) >= 340
    page.close()
