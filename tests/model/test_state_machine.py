"""Any sequence of updates and reloads gives the ridge solution on the current rows and nodes."""

import pickle
import shutil
import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from daskelm import ELMClassifier, ELMRegressor, load
from tests.helpers import assert_is_ridge, classification, regression

N_ROWS = 600
seeds = st.integers(0, 1000)


class Updates(RuleBasedStateMachine):
    @initialize(
        classes=st.booleans(),
        keep=st.sampled_from([None, "statistics", "inputs", "hidden"]),
        cv=st.sampled_from([None, 3]),
        alpha=st.sampled_from(["auto", 0.3]),
        weighted=st.booleans(),
        chunk=st.integers(20, 300),
    )
    def fit(self, classes, keep, cv, alpha, weighted, chunk):
        self.folder, self.n_stores = Path(tempfile.mkdtemp()), 0
        self.x, self.y = classification(N_ROWS) if classes else regression(N_ROWS, n_targets=2)
        self.weight = 1 + np.arange(N_ROWS) % 3 * 0.5 if weighted else None
        self.chunk, self.learned, self.was_guided = chunk, np.arange(N_ROWS) < 300, False
        self.needs_trust = self.was_loaded = False
        self.store = self.folder / "model.zarr" if keep else None
        self.has_rows, self.active, self.parked = (
            keep in ("inputs", "hidden"),
            set(range(12)),
            set(),
        )
        self.model = (ELMClassifier if classes else ELMRegressor)(12, reserve=3, cv=cv, alpha=alpha)
        self.model.fit(**self.rows(self.learned), store=self.store, keep=keep or "auto")

    def teardown(self):
        if hasattr(self, "folder"):
            shutil.rmtree(self.folder)

    def rows(self, which):
        weight = None if self.weight is None else self.weight[which]
        return {
            "X": da.from_array(self.x[which], self.chunk),
            "y": self.y[which],
            "sample_weight": weight,
        }

    def training_rows(self):
        return {} if self.has_rows else self.rows(self.learned)

    def some(self, pool, seed, spare=0):
        random = np.random.default_rng(seed)
        return random.permutation(sorted(pool))[: random.integers(1, len(pool) - spare + 1)]

    @rule(count=st.integers(0, 6))
    def add_nodes(self, count):
        ids = set(self.model.add_nodes(count, **self.training_rows()).node_ids_)
        assert len(ids - self.active - self.parked) == count
        self.active = ids | self.active

    @precondition(lambda self: len(self.active) > 1)
    @rule(seed=seeds)
    def remove_nodes(self, seed):
        ids = set(self.some(self.active, seed, spare=1))
        self.model.remove_nodes(ids)
        self.active, self.parked = self.active - ids, self.parked | ids

    @precondition(lambda self: self.parked)
    @rule(seed=seeds)
    def restore_nodes(self, seed):
        ids = set(self.some(self.parked, seed))
        self.model.restore_nodes(ids)
        self.active, self.parked = self.active | ids, self.parked - ids

    @rule()
    def compact(self):
        self.model.compact()
        self.parked = set()

    @rule(alpha=st.sampled_from(["auto", 0.01, 5.0]))
    def set_alpha(self, alpha):
        assert alpha in (self.model.set_alpha(alpha).alpha_, "auto")

    @rule(choice=st.sampled_from(["tune", "prune", "grow"]))
    def select(self, choice):
        if choice == "tune":
            self.model.tune()
        elif choice == "grow":
            self.model.grow(len(self.active) + 4, **self.training_rows(), step=2)
            self.was_guided |= self.model.statistics_.sizes["fold"] == 2
        else:
            self.parked |= self.active - set(self.model.prune(-(-len(self.active) // 2)).node_ids_)
        self.active = set(self.model.node_ids_)

    @precondition(lambda self: not self.learned.all())
    @rule(seed=seeds)
    def partial_fit(self, seed):
        rows = self.some(np.flatnonzero(~self.learned), seed)
        self.model.partial_fit(**self.rows(rows))
        self.learned[rows] = True

    @precondition(lambda self: self.learned.sum() > 100)
    @rule(seed=seeds)
    def forget(self, seed):
        rows = self.some(np.flatnonzero(self.learned), seed, spare=100)
        self.model.forget(**self.rows(rows), trust=self.needs_trust)
        self.learned[rows] = False

    @rule(seed=seeds)
    def correct(self, seed):
        rows = self.some(np.flatnonzero(self.learned), seed)
        old = tuple(self.rows(rows).values())
        self.y[rows] = self.y[rows[::-1]]
        self.model.correct(old, tuple(self.rows(rows).values()), trust=self.needs_trust)

    @precondition(lambda self: self.store)
    @rule(mode=st.sampled_from(["r+", "r+", "r"]))
    def reload(self, mode):
        self.model, self.was_loaded = load(self.store, mode), True
        self.store = self.store if mode == "r+" else None

    @rule(by_pickle=st.booleans())
    def detach(self, by_pickle):
        self.needs_trust |= not by_pickle or (self.has_rows and self.was_loaded)
        self.n_stores, self.has_rows, self.store = self.n_stores + 1, False, None
        if by_pickle:
            self.model = pickle.loads(pickle.dumps(self.model))
        else:
            self.store = self.folder / f"{self.n_stores}.zarr"
            self.model.save(self.store)
            self.model = load(self.store, "r+")

    @invariant()
    def is_the_ridge_solution(self):
        x, y, weight = self.rows(self.learned).values()
        assert set(self.model.node_ids_) == self.active
        assert not self.active & self.parked
        assert self.model.n_samples_seen_ == self.learned.sum()
        assert_is_ridge(self.model, np.asarray(x), y, weight)
        x = self.x[self.learned]
        fresh = type(self.model)(1, cv=self.model.cv).fit(x, y, weight)
        if self.was_guided:  # which splits a single fold in two
            fresh.add_nodes(1, x, y, weight, init="guided")
        np.testing.assert_allclose(self.model.statistics_.weight, fresh.statistics_.weight)


TestUpdates = Updates.TestCase
TestUpdates.settings = settings(stateful_step_count=14)
