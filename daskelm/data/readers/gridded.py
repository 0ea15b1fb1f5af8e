"""Choose X, y, weights and folds among the named arrays of some xarray Datasets."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from daskelm.data.grids import axes, derived
from daskelm.data.grids.archive import Archive, merged
from daskelm.data.grids.arrangement import CODES, FEATURES, GAPS, variables_behind
from daskelm.data.grids.conventions import BARE, attribute, is_horizontal, with_bounds
from daskelm.data.grids.decoding import masked
from daskelm.data.grids.target_arrays import as_target
from daskelm.data.readers.request import Data, Options, Request
from daskelm.errors import InputError


class GridData(Data):
    noun = "array"

    def __init__(self, files: xr.Dataset | dict[str, xr.Dataset], options: Options) -> None:
        self.options = options
        self.archive = Archive(files if isinstance(files, dict) else {"the dataset": files})
        self.names = [*dict.fromkeys([*self.archive.variables, *self.archive.coordinates])]

    def find(self, name: str) -> str | None:
        """Also what the data implies: the parts of a time, and the area of a cell."""
        if own := super().find(name):
            return own
        stem, _, part = name.strip().rpartition(".")
        if time := super().find(stem):
            own = f"{time}.{part.lower()}"
            return own if derived.is_time_part(self.archive.sample(time), own) else None
        return derived.AREA if name.strip().lower() == derived.AREA else None

    def select(self, request: Request) -> dict[str, Any]:
        expected, targets = request.expected, request.others.get("y", ())
        known = variables_behind(expected.names, self.names) if expected and expected.names else []
        if known and request.features is None:
            names = self.resolved(known)
        else:
            names = request.chosen(self._candidates(targets))
        if not names and targets and request.features is None:  # a lone map: learn it from position
            target = self.archive.sample(targets[0])[targets[0]]
            names = request.chosen([str(dim) for dim in target.dims if dim in target.coords])
        if not names:
            raise InputError(f"There are no features beside the target among {self.names}.")
        home = self._home([*targets, *names])
        x = self._dataset(names, home)
        # A dimension that no feature has can still be one of samples, as time is for static maps.
        for dim in expected.sample_dims if expected else home[targets[0]].dims if targets else ():
            if dim in home.indexes and dim not in x.dims:
                x = with_bounds(x.assign_coords({dim: home[dim].variable}), home)
        found: dict[str, Any] = {"X": x}
        for role, wanted in request.others.items():
            found[role] = self._others(role, wanted, home)
        rows = self.archive.sample(_stem([*targets, *names][0], self.names))
        if is_plain := rows.attrs.get(BARE, False):  # arrays as long as this one share its rows
            dim = rows[[*targets, *names][0]].dims[0]
            found = {
                role: d.rename({dim: "row"}) if dim in d.dims else d for role, d in found.items()
            }
        if len(known) == len(names) and {*known}.isdisjoint(names):  # such as X_test for X_train
            found["X"], names = found["X"].rename(dict(zip(names, known, strict=True))), known
        has_gaps = not is_plain or rows.attrs[GAPS] or bool(self.options.missing_numbers)
        codes = self.resolved(self.options.categorical)
        history = {"history": x.attrs["history"]} if "history" in x.attrs else {}
        found["X"].attrs = {FEATURES: names, CODES: codes, BARE: is_plain, GAPS: has_gaps} | history
        if is_plain and targets:
            found["y"] = found["y"].assign_attrs({BARE: True})
        return found

    def _candidates(self, targets: Sequence[str]) -> list[str]:
        """The variables on the target's grid or, if there are none, those at its times."""
        archive = self.archive
        names = [name for name in archive.variables if name not in archive.descriptive]
        if not targets:
            return names
        target = archive.sample(targets[0])[targets[0]]
        taken = [*targets, *attribute(target, "ancillary_variables").split()]
        arrays = {name: archive.sample(name)[name] for name in names if name not in taken}
        related = {name: v for name, v in arrays.items() if {*v.dims} & {*target.dims}}
        return [name for name, v in related.items() if _is_on_grid_of(target, v)] or [*related]

    def _home(self, names: Sequence[str]) -> xr.Dataset:
        """The grid of the first variable among these, which lends its coordinates to the rest."""
        stems = [_stem(name, self.names) for name in names]
        variables = self.archive.variables
        holders = (v for v in variables if {*stems} <= {*self.archive.sample(v).variables})
        name = next((stem for stem in stems if stem in variables), None) or next(holders, None)
        return self._joined([name])[0] if name else self.archive.sample(stems[0])

    def _joined(self, names: Sequence[str], *, decodes: bool = True) -> list[xr.Dataset]:
        def decode(variable: xr.Variable[Any, Any]) -> xr.Variable[Any, Any]:
            is_raw = not decodes or (variable.attrs.get(BARE) and not self.options.missing_numbers)
            return variable if is_raw else masked(variable, self.options.missing_numbers)

        return self.archive.joined(names, decode)

    def _dataset(self, names: Sequence[str], home: xr.Dataset, *, decodes: bool = True) -> Any:
        """These variables, with their coordinates and the bounds of those."""
        stems = [*dict.fromkeys(_stem(name, self.names) for name in names)]
        stored = [stem for stem in stems if stem in self.archive.variables]
        is_home = stored == [*home.data_vars] and decodes
        groups = [home] if is_home else self._joined(stored, decodes=decodes)
        parts = [with_bounds(group[[*group.data_vars]], group) for group in groups]
        for stem in stems:
            if any(stem in part.variables for part in parts):
                continue
            if stem == derived.AREA and stem not in self.names:
                parts.append(self._areas(home).to_dataset(name=stem))
            else:
                owner = home if stem in home.variables else self.archive.sample(stem)
                parts.append(with_bounds(owner[[stem]], owner))
        return merged(parts)

    def _areas(self, home: xr.Dataset) -> xr.DataArray:
        """Those that the file names in `cell_measures`, or else those of its coordinates."""
        words = [w for v in home.values() for w in attribute(v, "cell_measures").split()]
        name = dict(zip(words[::2], words[1::2], strict=False)).get("area:")
        if name in self.names:
            areas: xr.DataArray = self._dataset([name], home)[name]
            return areas.fillna(0)
        return derived.cell_areas(home, {dim for v in home.values() for dim in v.dims})

    def _others(self, role: str, names: Sequence[str], home: xr.Dataset) -> Any:
        data = self._dataset(names, home, decodes=role != "ids")
        arrays = {n: data[n] if n in data.variables else derived.time_part(data, n) for n in names}
        if role == "ids":
            return xr.Dataset({name: array.variable for name, array in arrays.items()})
        return as_target(data, names) if role == "y" else as_target(xr.Dataset(arrays), names)


def _stem(name: str, names: Sequence[str]) -> str:
    """The time behind "time.month"."""
    return name if name in names else name.rpartition(".")[0] or name


def _is_on_grid_of(target: xr.DataArray, variable: xr.DataArray) -> bool:
    foreign = (dim for dim in variable.dims if dim not in target.dims)
    is_elsewhere = any(is_horizontal(variable[dim]) for dim in foreign)
    return not (is_elsewhere or axes.on_another_grid(variable, target))
