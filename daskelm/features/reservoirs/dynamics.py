"""Small independent reservoirs, advanced together over many streams of one long series."""

from dataclasses import dataclass, replace

import numpy as np

from daskelm.errors import InputError
from daskelm.features.storable import storable
from daskelm.linalg.arrays import Floats, Integers, Mask

UNITS = 32  # in one reservoir; changing it changes every seeded model
LONGEST_MEMORY = 20_000  # steps
_FORGOTTEN = 1e-8  # what is left of the start
_MARGIN = 1.15
_MEASURED, _MOST_ATTEMPTS = 16, 30  # reservoirs
# Inputs that probe a reservoir: the spread of the level at which each holds a unit, and of noise.
_PROBES = np.array([[0, 0], [0, 0.1], [0, 0.5], [0.1, 0], [0.2, 0], [0.3, 0.03]])
# Of what standardised inputs add to a unit's sum, in turn by reservoir. More would drown the past.
_INPUT_SPREADS = np.array([0.1, 0.05, 0.15])
_MAX_BIAS = 0.25
_STEP_COST = 4000  # the calls that make a step take as long as updating this many units


@storable(
    "reservoirs",
    recurrent=("reservoir", "unit", "to_unit"),
    weights=("reservoir", "feature", "to_unit"),
    biases=("reservoir", "to_unit"),
)
@dataclass(frozen=True)
class Reservoirs:
    """s ← (1 − a)·s + a·tanh(s·recurrent + x·weights + biases), for each reservoir."""

    recurrent: Floats
    weights: Floats
    biases: Floats
    leak_rate: float

    def __len__(self) -> int:
        return len(self.biases)

    def __getitem__(self, which: Integers) -> Reservoirs:
        arrays = self.recurrent[which], self.weights[which], self.biases[which]
        return Reservoirs(*arrays, self.leak_rate)

    def drive(self, features: Floats) -> Floats:
        """(reservoir, row, unit): what features, with a last column of ones, add to each sum."""
        sums: Floats = features @ np.concatenate([self.weights, self.biases[:, None]], axis=1)
        return sums

    def advance(self, state: Floats, drive: Floats) -> Floats:
        """The next state, (reservoir, stream, unit), in the memory of `drive`."""
        total = state @ self.recurrent
        total += drive
        if self.leak_rate == 1:
            np.tanh(total, out=drive)
            return drive
        np.tanh(total, out=total)
        total -= state
        total *= self.leak_rate
        np.add(state, total, out=drive)
        return drive

    def run(self, features: Floats, starts: Mask, n_lead: int, reach: int) -> States:
        """The states after each step but the first `n_lead`, from rest.

        The steps are cut into streams that advance together, which turns products with a vector
        into products with a matrix. Each stream begins `reach` steps early, to forget its start.
        """
        n_wanted = len(features) - n_lead
        # This many make least of the steps' fixed cost and the repeated steps together.
        n_streams = max(1, round((n_wanted * _STEP_COST / reach / UNITS / len(self)) ** 0.5))
        length, early = -(-n_wanted // n_streams), reach if n_streams > 1 else n_lead
        steps = np.arange(n_lead - early, n_lead + length)[:, None] + length * np.arange(n_streams)
        steps = steps.clip(0, len(features) - 1)  # (time, stream)
        rests = starts[steps] | (steps == 0)
        values = self.drive(features[steps.ravel()]).reshape(len(self), *steps.shape, UNITS)
        state = np.zeros_like(values[:, 0])
        for time, has_rest in enumerate(rests.any(axis=1).tolist()):
            if has_rest:
                state = state * ~rests[time, :, None]
            state = self.advance(state, values[:, time])
        return States(values[:, early:].reshape(len(self), -1, UNITS), n_streams)

    def memory(self, most: int, *, spared: int = 0) -> Floats:
        """For each reservoir, the steps until random states meet the one from rest on every probe.

        It is infinite beyond `most`, and for up to `spared` reservoirs that are the slowest.
        """
        random, counts = np.random.default_rng(0), np.full(len(self), np.inf)
        n_probes = len(_PROBES)
        levels, noises = _PROBES.T[..., None] * random.standard_normal((2, n_probes, UNITS))
        start = np.concatenate([np.zeros_like(levels), random.uniform(-1, 1, levels.shape)])
        state = np.tile(start, (len(self), 1, 1))
        for count in range(1, most + 1):
            drive = np.tile(levels + noises * random.standard_normal((n_probes, 1)), (2, 1))
            state = self.advance(state, self.biases[:, None] + drive)
            left = np.abs(state[:, :n_probes] - state[:, n_probes:]).max(axis=(1, 2))
            counts[(left < _FORGOTTEN) & (counts > count)] = count
            if np.isinf(counts).sum() <= spared:
                break
        return counts


@dataclass(frozen=True)
class States:
    """Of consecutive steps, in the order in which their streams made them."""

    values: Floats  # (reservoir, time and stream, unit)
    n_streams: int

    def positions(self, steps: Integers) -> Integers:
        stream, time = np.divmod(steps, self.values.shape[1] // self.n_streams)
        positions: Integers = time * self.n_streams + stream
        return positions


@storable("reservoir-design")
@dataclass(frozen=True)
class Design:
    """How reservoirs are drawn. Each depends on the seed and on its own number alone."""

    seed: int
    spectral_radius: float
    leak_rate: float
    weight_scale: float
    ignored_features: tuple[int, ...] = ()
    reach: int = 0  # the steps within which every reservoir forgets

    def measured(self) -> Design:
        """With a reach that most reservoirs keep to. Raises if they do not forget."""
        sample = self._drawn([(number, 0) for number in range(_MEASURED)], 0, 1)
        n_spared = _MEASURED // 4
        usual = np.sort(sample.memory(LONGEST_MEMORY, spared=n_spared))[-1 - n_spared]
        if np.isinf(usual):
            raise self._not_forgetting(LONGEST_MEMORY)
        return replace(self, reach=int(_MARGIN * usual) + 1)

    def draw(self, numbers: range, n_features: int, n_columns: int) -> Reservoirs:
        """One that forgets too slowly is drawn again, since rows carry no more of their past."""
        attempts = np.zeros(len(numbers), int)
        drawn = self._drawn([*zip(numbers, attempts, strict=True)], n_features, n_columns)
        slow = np.flatnonzero(np.isinf(drawn.memory(self.reach)))
        while len(slow):
            attempts[slow] += 1
            if attempts.max() > _MOST_ATTEMPTS:
                raise self._not_forgetting(self.reach)
            again = self._drawn([(numbers[i], attempts[i]) for i in slow], n_features, n_columns)
            for name in "recurrent", "weights", "biases":
                getattr(drawn, name)[slow] = getattr(again, name)
            slow = slow[np.isinf(again.memory(self.reach))]
        drawn.weights[:, [*self.ignored_features]] = 0
        return drawn

    def _drawn(self, keys: list[tuple[int, int]], n_features: int, n_columns: int) -> Reservoirs:
        shape = UNITS + 1 + n_features, UNITS
        draws = np.array(
            [np.random.default_rng([self.seed, *key]).standard_normal(shape) for key in keys]
        )
        radii: Floats = np.abs(np.linalg.eigvals(draws[:, :UNITS])).max(axis=1, keepdims=True)
        spreads = _INPUT_SPREADS[[number % len(_INPUT_SPREADS) for number, _ in keys]]
        spreads = spreads * self.weight_scale / n_columns**0.5
        return Reservoirs(
            recurrent=draws[:, :UNITS] * (self.spectral_radius / radii)[:, None],
            weights=draws[:, UNITS + 1 :] * spreads[:, None, None],
            biases=np.linspace(-_MAX_BIAS, _MAX_BIAS, UNITS)[draws[:, UNITS].argsort()],
            leak_rate=self.leak_rate,
        )

    def _not_forgetting(self, n_steps: int) -> InputError:
        return InputError(
            f"With spectral_radius={self.spectral_radius:g} and leak_rate={self.leak_rate:g}, the "
            f"reservoir does not forget its start within {n_steps:,} steps, so its states would "
            "depend on where a series is cut. Fit with a lower radius or a higher leak rate."
        )
