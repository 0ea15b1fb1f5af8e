"""Write the stores in format-2, and their predictions, with the code as it is now.

    python -m tests.stores.write_format_2

Run it only until the format is released. From then on, the stores stand for those that users have.
"""

import shutil
from pathlib import Path

import numpy as np

from daskelm import ELMClassifier, ELMRegressor, ESNRegressor, MLPRegressor
from daskelm.store.commits import FORMAT_VERSION
from tests.helpers import shop

FOLDER = Path(__file__).with_name("format-2")
LEARNED = 300  # the later rows are left for the tests' updates


def write():
    x, y = shop(LEARNED + 100)
    steps = np.arange(len(x))
    rows = x.assign(
        y=y,
        label=np.where(y > y.median(), "high", "low"),
        month=[f"2024-0{1 + step // 100}" for step in steps],
        wave=np.sin(steps / 5).round(3),
        following=np.sin((steps + 3) / 5).round(3),
    )
    old, table = rows[:LEARNED], x[:LEARNED]

    guided = ELMRegressor(24, init="guided")
    guided.fit(table, old.y, batch=old.month, store=FOLDER / "guided", keep="inputs").add_nodes(4)
    classifier = ELMClassifier(8, init="random", cv=3)
    classifier.fit(table, old.label, store=FOLDER / "classifier", keep="hidden")
    classifier.remove_nodes(classifier.node_ids_[:2])
    rowless = ELMRegressor(8, init="random")
    rowless.fit(table, old.y, store=FOLDER / "rowless", keep="statistics")
    esn = ESNRegressor(32, spectral_radius=0.5)
    esn.fit(old[["wave"]], old.following, store=FOLDER / "esn", keep="inputs")
    perceptron = MLPRegressor(4, max_iter=5).fit(table, old.y)
    perceptron.save(FOLDER / "perceptron")

    rows.assign(
        guided=guided.predict(x),
        classifier=classifier.predict_proba(x)[:, 1],
        rowless=rowless.predict(x),
        esn=esn.predict(rows[["wave"]]),
        perceptron=perceptron.predict(x),
    ).to_csv(FOLDER / "rows.csv", index=False)


if __name__ == "__main__":
    if FORMAT_VERSION != 2:
        raise SystemExit(f"This version writes format {FORMAT_VERSION}. Leave {FOLDER} as it is.")
    shutil.rmtree(FOLDER, ignore_errors=True)
    write()
