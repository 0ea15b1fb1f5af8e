"""Any sequence of batches, parts and merges gives the ridge solution, in every arithmetic."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sklearn.linear_model import Ridge

from daskelm import ELMRegressor, load
from daskelm.errors import PrecisionError
from tests.helpers import assert_is_ridge, regression, rmse

seeds = st.integers(0, 1000)


class Batches(RuleBasedStateMachine):
    """`self.rows` is what the model should rest on, by the name of the batch."""

    @initialize(
        keep=st.sampled_from([None, "statistics", "inputs", "hidden"]),
        cv=st.sampled_from([None, 2, "forward"]),
        name=st.sampled_from(["", "b0"]),
    )
    def fit(self, keep, cv, name):
        self.folder, self.count, self.parts = Path(tempfile.mkdtemp()), 0, {}
        self.store, self.has_rows = (
            self.folder / "model" if keep else None,
            keep in ("inputs", "hidden"),
        )
        self.rows = {name: self.fresh(150)}
        self.model = ELMRegressor(10, init="random", cv=cv)
        self.model.fit(*self.rows[name], batch=name or None, store=self.store, keep=keep or "auto")

    def teardown(self):
        if hasattr(self, "folder"):
            shutil.rmtree(self.folder)

    def fresh(self, n_rows):
        self.count += 1
        return regression(n_rows, seed=self.count)

    def everything(self):
        x, y = (np.concatenate(columns) for columns in zip(*self.rows.values(), strict=True))
        return x, y, np.repeat([*self.rows], [len(y) for _, y in self.rows.values()])

    def pick(self, seed):
        return sorted(self.rows)[seed % len(self.rows)]

    @rule(n_rows=st.integers(20, 90), n_batches=st.integers(1, 4))
    def add_batches(self, n_rows, n_batches):
        new = {f"b{self.count + 1}": self.fresh(n_rows) for _ in range(n_batches)}
        x, y = (np.concatenate(columns) for columns in zip(*new.values(), strict=True))
        self.model.partial_fit(x, y, batch=np.repeat([*new], n_rows))
        self.rows |= new

    @rule(n_rows=st.integers(1, 40))
    def add_unnamed(self, n_rows):
        self.model.partial_fit(*(new := self.fresh(n_rows)))
        earlier = self.rows.get("", (new[0][:0], new[1][:0]))
        self.rows[""] = tuple(np.concatenate(pair) for pair in zip(earlier, new, strict=True))

    @rule(seed=seeds, replace=st.booleans())
    def repeat_or_replace(self, seed, replace):
        if name := self.pick(seed):
            self.rows[name] = self.fresh(60) if replace else self.rows[name]
            self.model.partial_fit(*self.rows[name], batch=name, replace=replace)

    @precondition(lambda self: len(self.rows) > 2)
    @rule(seed=seeds)
    def drop(self, seed):
        self.model.drop_batches([name := self.pick(seed)])
        del self.rows[name]

    @rule(seed=seeds)
    def forget(self, seed):
        x, y = self.rows[name := self.pick(seed)]
        if len(y) > 30:
            is_part = name.startswith("p")  # which brings no hashes unless it brings its rows
            self.model.forget(x[:9], y[:9], batch=None if self.has_rows else name, trust=is_part)
            self.rows[name] = x[9:], y[9:]

    @rule(count=st.integers(1, 3))
    def fit_parts(self, count):
        for _ in range(count):
            rows, name = self.fresh(50), f"p{self.count}"
            self.model.fit_part(*rows, batch=name, store=self.folder / name)
            self.parts[name] = rows

    @precondition(lambda self: self.parts)
    @rule()
    def merge(self):
        paths = [self.folder / name for name in self.parts]
        self.model.merge([*paths[::-1], paths[0]])
        for path in paths:
            shutil.rmtree(path)
        self.rows, self.parts = self.rows | self.parts, {}

    @precondition(lambda self: not self.parts)
    @rule(compacts=st.booleans())
    def change_nodes(self, compacts):
        x, y, labels = self.everything()
        self.model.add_nodes(2, **{} if self.has_rows else {"X": x, "y": y, "batch": labels})
        self.model.remove_nodes(self.model.node_ids_[:1])
        if compacts:
            self.model.compact()

    @precondition(lambda self: self.store)
    @rule()
    def reload(self):
        self.model = load(self.store, "r+")

    @invariant()
    def is_the_ridge_solution(self):
        assert self.model.batches_.rows.to_dict() == {
            n: len(y) for n, (_, y) in self.rows.items() if n
        }
        assert_is_ridge(self.model, *self.everything()[:2])


def test_batches_parts_and_merges():
    run_state_machine_as_test(Batches, settings=settings(max_examples=8, stateful_step_count=12))


class LowPrecision(RuleBasedStateMachine):
    """At sizes where int8 and float32 are chosen, with level shifts and wild cells."""

    activation = "tanh"

    @initialize(keep=st.sampled_from([None, "inputs", "hidden"]), shift=st.sampled_from([0, 30]))
    def fit(self, keep, shift):
        self.folder, self.count, self.has_rows = Path(tempfile.mkdtemp()), 0, bool(keep)
        self.x, self.y = regression(14_000, 30)
        self.y[:7000] += shift
        self.model = ELMRegressor(192, activation=self.activation, scaling="standard", alpha=0.01)
        self.model.fit(self.x, self.y, **{"store": self.folder / "m", "keep": keep} if keep else {})
        assert self.model.precision_ != "float64"

    def teardown(self):
        if hasattr(self, "folder"):
            shutil.rmtree(self.folder)

    @rule(n_rows=st.sampled_from([3, 400, 3000]), wild=st.sampled_from([0, 0, 1e3, 1e6]))
    def add(self, n_rows, wild):
        self.count += 1
        x, y = regression(n_rows, 30, seed=self.count)
        x[0, 4] += wild
        self.model.partial_fit(x, y)
        self.x, self.y = np.r_[self.x, x], np.r_[self.y, y]

    @precondition(lambda self: len(self.y) > 12_000)
    @rule(which=st.sampled_from([np.s_[:7000], np.s_[:50], np.s_[-3000:]]))
    def forget(self, which):
        try:
            self.model.forget(self.x[which], self.y[which])
        except PrecisionError:
            assert not self.has_rows
        else:
            self.x, self.y = np.delete(self.x, which, axis=0), np.delete(self.y, which)

    @invariant()
    def costs_no_accuracy(self):
        ridge = Ridge(alpha=0.01).fit(self.model.hidden(self.x), self.y)
        x, y = regression(3000, 30, seed=999)
        exact = np.sqrt(np.mean((ridge.predict(self.model.hidden(x)) - y) ** 2))
        assert rmse(self.model, x, y) <= 1.005 * exact


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_updates_in_low_precision_cost_no_accuracy(activation):
    machine = type("Machine", (LowPrecision,), {"activation": activation})
    run_state_machine_as_test(machine, settings=settings(max_examples=8, stateful_step_count=5))
