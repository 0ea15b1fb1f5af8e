"""Files that each hold some variables over some times, joined without overriding anything."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import combinations
from typing import Any

import xarray as xr

from daskelm.data.grids import axes
from daskelm.data.grids.conventions import attribute, grid_variables, is_time, with_bounds
from daskelm.data.grids.flattening import chunked
from daskelm.data.grids.units import conflict, is_stated, units_of
from daskelm.errors import InputError

type Pieces = Mapping[str, xr.Dataset]  # by the name of the file


class Archive:
    """Only the variables that are asked for are joined, so others may lie on any grid."""

    def __init__(self, files: Pieces) -> None:
        self._files = files
        self._holders: dict[str, tuple[str, ...]] = defaultdict(tuple)
        self.coordinates = [*{str(n): None for data in files.values() for n in data.coords}]
        self.descriptive = {name for data in files.values() for name in grid_variables(data)}
        for file, data in files.items():
            for name in data.data_vars:
                self._holders[str(name)] += (file,)
        self.variables = [*self._holders]

    def sample(self, name: str) -> xr.Dataset:
        """The first file that has a variable or a coordinate."""
        return next(data for data in self._files.values() if name in data.variables)

    def joined(
        self, names: Sequence[str], decode: Callable[[xr.Variable[Any, Any]], xr.Variable[Any, Any]]
    ) -> list[xr.Dataset]:
        """A dataset for each set of files that the variables lie in, with all its coordinates."""
        groups = defaultdict(list)
        for name in names:
            groups[self._holders[name]].append(name)
        return [
            _combined({file: _piece(self._files[file], some, decode) for file in files})
            for files, some in groups.items()
        ]


def merged(datasets: Sequence[xr.Dataset]) -> xr.Dataset:
    """Variables of one grid together. One that holds at a single height keeps that to itself."""
    whole, *others = datasets
    for other in others:
        problem = f"{_listed(other)} and {_listed(whole)} are not on the same grid"
        other = _in_order_of(whole, other, {*whole.dims} & {*other.dims}, problem)
        clashing = [
            name
            for name, coordinate in other.coords.items()
            if name in whole.coords and not coordinate.ndim + whole[name].ndim
            if not coordinate.variable.equals(whole[name].variable)
        ]
        new = {name: c.variable for name, c in other.coords.items() if name not in whole.coords}
        variables = {name: array.variable for name, array in other.data_vars.items()}
        whole = whole.assign_coords(new).assign(variables).drop_vars(clashing)
    return whole


def _piece(
    data: xr.Dataset,
    names: Sequence[str],
    decode: Callable[[xr.Variable[Any, Any]], xr.Variable[Any, Any]],
) -> xr.Dataset:
    """Decoded now, since each file has its own packing and its own fill."""
    piece = with_bounds(data.drop_vars(data.data_vars), data).drop_vars(names, errors="ignore")
    return piece.assign({name: decode(data.variables[name]) for name in names})


def _combined(pieces: Pieces) -> xr.Dataset:
    if len(pieces) == 1:
        return next(iter(pieces.values()))
    pieces = _with_steps(_on_common_coordinates(_in_same_units(pieces)))
    datasets = [*pieces.values()]
    first = datasets[0]
    varying = [
        dim
        for dim, index in first.indexes.items()
        if not all(index.equals(data.indexes[dim]) for data in datasets)
    ]
    largest = max(first.data_vars.values(), key=lambda variable: variable.size)
    # A variable that differs between files takes the new dimension, and a constant one stays.
    rules: Any = {"data_vars": "different", "coords": "different", "compat": "equals"}
    rules |= {"join": "exact", "combine_attrs": "drop_conflicts"}
    if varying and all(data.sizes[dim] == 1 for data in datasets for dim in varying):
        rules["data_vars"] = "all"
    is_table = not varying and largest.ndim and largest.dims[0] not in first.indexes
    datasets = datasets if is_table and largest.ndim != 2 else _without_copies(pieces, varying)
    if len(datasets) == 1:
        return first
    lazy = [data.assign({n: chunked(data.variables[n]) for n in data}) for data in datasets]
    try:
        if not varying:
            return xr.concat(lazy, largest.dims[0], **rules)
        whole: Any = xr.combine_by_coords(lazy, **rules)
    except (ValueError, TypeError) as error:
        _require_no_overlap(pieces, varying)
        raise InputError(
            f"The files of {_listed(first)}, such as {next(iter(pieces))}, differ in {varying} "
            f"and do not fit together: {error}"
        ) from None
    if not all(whole.indexes[dim].is_unique for dim in varying):
        _require_no_overlap(pieces, varying)
    result: xr.Dataset = whole
    return result


def _in_same_units(pieces: Pieces) -> Pieces:
    """In one spelling too, since joining drops an attribute on which the files differ."""
    pieces = {file: data.copy() for file, data in pieces.items()}
    stated: dict[Hashable, tuple[str, str]] = {}
    for file, data in pieces.items():
        for name, variable in data.variables.items():
            if not is_stated(theirs := _units(variable)):
                continue
            first_file, ours = stated.setdefault(name, (file, theirs))
            if conflict(ours, theirs):
                raise InputError(
                    f"{name!r} is in {ours!r} in {first_file}, but in {theirs!r} in {file}. "
                    "Convert one, or choose the files with a pattern."
                )
            if ours != theirs:
                variable.attrs["units"] = ours
    return pieces


def _units(variable: xr.Variable[Any, Any]) -> str:
    """Of a date, which is decoded, only the calendar is left to differ."""
    if variable.dtype.kind == "O" and attribute(variable, "calendar") and variable.size:
        return f"the {variable.values.flat[0].calendar} calendar".replace(
            "proleptic_gregorian", "standard"
        )
    return "the standard calendar" if variable.dtype.kind == "M" else units_of(variable)


def _on_common_coordinates(pieces: Pieces) -> Pieces:
    """Labels that differ only by rounding or order become those of the first file."""
    common = set.intersection(*({*data.coords} for data in pieces.values()))
    pieces = {file: data.drop_vars({*data.coords} - common) for file, data in pieces.items()}
    first = next(iter(pieces.values()))
    for dim in first.indexes:
        kinds = {type(data.indexes.get(dim)) for data in pieces.values()}
        if len(kinds) > 1 and xr.CFTimeIndex in kinds:  # some dates are beyond NumPy's range
            pieces = {
                file: data.convert_calendar("proleptic_gregorian", dim, use_cftime=True)
                for file, data in pieces.items()
            }
        elif not is_time(first[dim]):
            pieces = {file: _snapped(first, data, dim) for file, data in pieces.items()}
    return pieces


def _snapped(first: xr.Dataset, data: xr.Dataset, dim: Hashable) -> xr.Dataset:
    if dim not in data.indexes or data.indexes[dim].equals(first.indexes[dim]):
        return data
    try:
        return _in_order_of(first, data, {dim}, "")
    except InputError:  # then the files are tiles along this dimension
        return data


def _in_order_of(grid: xr.Dataset, data: xr.Dataset, dims: set[Any], problem: str) -> xr.Dataset:
    ordered = data.isel(axes.onto_grid(data, grid, dims, problem))
    return ordered.assign_coords({dim: grid[dim].variable for dim in dims if dim in grid.indexes})


def _with_steps(pieces: Pieces) -> Pieces:
    """A scalar that tells files apart, such as the time of each, becomes a dimension."""
    first = next(iter(pieces.values()))
    scalars = [name for name, coordinate in first.coords.items() if not coordinate.ndim]
    for name in sorted(scalars, key=lambda name: (not is_time(first[name]), name != "time")):
        places = [_place(data, [*first.indexes]) for data in pieces.values()]
        finer = {(*p, str(d[name].values)) for p, d in zip(places, pieces.values(), strict=True)}
        if len(finer) > len({*places}):
            pieces = {file: data.expand_dims([name]) for file, data in pieces.items()}
            first = next(iter(pieces.values()))
    return pieces


def _place(data: xr.Dataset, dims: Sequence[Hashable]) -> tuple[Any, ...]:
    return tuple((len(index), *index[:1], *index[-1:]) for index in map(data.get_index, dims))


def _without_copies(pieces: Pieces, varying: Sequence[Hashable]) -> list[xr.Dataset]:
    """Such as the land mask that every file repeats."""
    kept: dict[Any, str] = {}
    for file, data in pieces.items():
        earlier = kept.setdefault(_place(data, varying), file)
        if earlier != file and not data.equals(pieces[earlier]):
            first_dim = next(iter(max(data.values(), key=lambda v: v.size).dims), None)
            if not varying and first_dim and first_dim not in data.indexes:
                return [*pieces.values()]  # rows of a matrix
            raise _overlap(earlier, file, data)
    return [pieces[file] for file in kept.values()]


def _require_no_overlap(pieces: Pieces, dims: Sequence[Hashable]) -> None:
    for (file, data), (other_file, other) in combinations(pieces.items(), 2):
        if dims and all({*data.indexes[dim]} & {*other.indexes[dim]} for dim in dims):
            raise _overlap(file, other_file, data)


def _overlap(file: str, other_file: str, data: xr.Dataset) -> InputError:
    return InputError(
        f"{file} and {other_file} both hold {_listed(data)} at the same {[*data.indexes]}. "
        "Choose the files of one run with a pattern."
    )


def _listed(data: xr.Dataset) -> str:
    return ", ".join(map(repr, data.data_vars))
