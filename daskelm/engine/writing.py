"""Write predictions where they are computed. The client learns only the size of each piece."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr

from daskelm.data.containers.chunking import has_length
from daskelm.data.containers.recognition import is_dask, is_dask_frame, is_xarray
from daskelm.data.filesystems import file_system
from daskelm.data.grids.cf_output import cf_dataset
from daskelm.data.schema import Schema
from daskelm.data.source import Source
from daskelm.data.writers import array_files, table_files
from daskelm.data.writers.results import Layout, row_dims, unpaired
from daskelm.engine.graphs import Chunk
from daskelm.engine.reduction import run_each, run_pass
from daskelm.errors import StoreError

SUFFIXES = (".zarr", ".parquet", ".csv", ".nc")
_FEWEST_ROWS, _MOST_ROWS = 2**17, 2**22  # in a block


def write_results(results: Mapping[str, Any], ids: Any, url: str, *, X: Any, schema: Schema) -> int:
    """`results` are by name, as are `ids`. The folder of `url` takes drafts. Gives the rows."""
    folder, suffix = url.rpartition("/")[0], "." + url.rpartition(".")[2].lower()
    layout = Layout(schema, tuple(results), tuple(ids))
    for name in layout.ids:
        array_files.require_writable(str(name), suffix)
    columns = [*results.values(), *(ids[name] for name in layout.ids)]
    is_table = suffix in (".csv", ".parquet")

    if is_dask_frame(columns[0]) or (is_dask(columns[0]) and not has_length(columns[0])):
        job = _Write(folder, partial(_write_partition, folder, layout))
        runs = run_pass(job, _partitions(columns, layout), "Predicting")
        if is_table:
            _join(runs, url, locally=False)
        else:
            _write_arrays(table_files.lazy_dataset(runs), ["row"], url, "Writing")
        return sum(run.n_rows for run in runs)

    whole = layout.dataset(*columns)
    dims = row_dims(whole)
    if is_table:
        blocks = _Blocks.of(whole, dims, split=dims[:1])
        job = _Write(folder, partial(_write_slab, folder, blocks.rest, [*whole.data_vars]))
        _join(run_pass(job, blocks.source, "Predicting"), url, locally=blocks.source.in_memory)
    else:
        _write_arrays(cf_dataset(whole, X, schema) if is_xarray(X) else whole, dims, url)
    samples = [dim for dim in dims if dim in schema.columns.sample_dims]  # a row may be a field
    return prod(whole.sizes[dim] for dim in samples or dims)


@dataclass(frozen=True)
class _Block:
    chunk_keys: tuple[Any, ...]
    n_rows: int | None
    region: dict[Any, slice]
    variables: dict[Any, tuple[Any, ...]]  # the dimensions of each chunk, by its name

    def read(self, *chunks: Any) -> Any:
        pairs = zip(self.variables.items(), chunks, strict=True)
        return {name: xr.Variable(dims, chunk) for (name, dims), chunk in pairs}


@dataclass(frozen=True)
class _Blocks:
    """A dataset cut into blocks of one shape, so that each Zarr chunk has one task to write it."""

    whole: xr.Dataset
    lazy: list[Any]  # the variables that are computed block by block; the rest are in memory
    source: Source

    @property
    def rest(self) -> xr.Dataset:
        return self.whole.drop_vars(self.lazy)

    @classmethod
    def of(cls, whole: xr.Dataset, dims: Sequence[Any], split: Sequence[Any]) -> _Blocks:
        whole, lazy = whole.copy(), []
        for name, variable in whole.variables.items():
            if variable.chunks and {*variable.dims} >= {*dims} and variable.size:
                lazy.append(name)
            else:
                variable.load()
        sides = _sides(whole, [whole.variables[name] for name in lazy], dims, split)
        with dask.config.set({"array.rechunk.method": "tasks"}):
            for variable in (whole.variables[name] for name in lazy):
                variable.data = variable.data.rechunk([sides.get(d, -1) for d in variable.dims])
        variables = {name: whole.variables[name].dims for name in lazy}
        arrays = tuple(whole.variables[name].data for name in lazy)
        parts = []
        for index in product(*(range(-(-whole.sizes[dim] // sides[dim]) or 1) for dim in dims)):
            place = dict(zip(dims, index, strict=True))
            region = {
                dim: slice(i * sides[dim], min((i + 1) * sides[dim], whole.sizes[dim]))
                for dim, i in place.items()
            }
            keys = tuple(
                (array.name, *(place.get(dim, 0) for dim in own))
                for array, own in zip(arrays, variables.values(), strict=True)
            )
            n_rows = prod(run.stop - run.start for run in region.values())
            parts.append(_Block(keys, n_rows, region, variables))
        return cls(whole, lazy, Source(tuple(parts), 1, arrays, in_memory=not lazy))


def _sides(
    whole: xr.Dataset,
    lazy: Sequence[xr.Variable[Any, Any]],
    dims: Sequence[Any],
    split: Sequence[Any],
) -> dict[Any, int]:
    """A block's length along each dimension: near that of Dask's chunks, where it may be split."""
    sides = {dim: max(1, whole.sizes[dim]) for dim in dims}
    for dim in split if lazy else ():
        sides[dim] = min(max(variable.chunksizes[dim]) for variable in lazy)
    width = prod(sides[dim] for dim in dims[1:])
    height = min(max(sides[dims[0]], _FEWEST_ROWS // width), _MOST_ROWS // width)
    return sides | {dims[0]: max(1, height)}


def _partitions(columns: Sequence[Any], layout: Layout) -> Source:
    """For rows of unknown number. All the columns of a partition come from one read of it."""
    first = columns[0]
    for name, values in zip(layout.ids, columns[len(layout.results) :], strict=True):
        is_alike = is_dask_frame(values) if is_dask_frame(first) else is_dask(values)
        if not (is_alike and values.npartitions == first.npartitions):
            raise unpaired(name)
    if is_dask_frame(first):
        import dask.dataframe as dd

        arrays = [dd.map_partitions(_bundle, *columns, meta=np.empty(0), enforce_metadata=False)]
    else:
        pairs = (each for array in columns for each in (array, "ij"[: array.ndim]))
        arrays = [
            da.blockwise(
                _bundle, "i", *pairs, meta=np.empty(0), align_arrays=False, concatenate=True
            )
        ]
    parts = (_Block((key,), None, {}, {}) for key in arrays[0].__dask_keys__())
    return Source(tuple(parts), 1, tuple(arrays))


def _bundle(*partitions: Any) -> tuple[Any, ...]:
    return partitions


@dataclass(frozen=True)
class _Write:
    folder: str
    write: Callable[[Chunk], Any]

    def run(self, chunks: Iterator[Chunk]) -> list[Any]:
        system, path = file_system(self.folder)
        if not system.exists(path):
            raise StoreError(
                f"A worker cannot see {self.folder.rpartition('/')[0]}. Workers write the "
                "predictions, so put them on a shared disk or S3."
            )
        return [self.write(chunk) for chunk in chunks]

    def merge(self, first: list[Any], second: list[Any]) -> list[Any]:
        return first + second


def _write_partition(folder: str, layout: Layout, chunk: Chunk) -> table_files.WrittenRun:
    run = table_files.write_run(folder, layout.dataset(*chunk.blocks[0]))
    chunk.n_read = run.n_rows
    return run


def _write_slab(folder: str, rest: xr.Dataset, order: list[Any], chunk: Any) -> Any:
    values = chunk.read()
    slab = rest.isel(chunk.part.region, missing_dims="ignore").assign(values)
    coords = [name for name in values if name not in order]
    return table_files.write_run(folder, slab.set_coords(coords)[order])


def _write_region(url: str, chunk: Any) -> None:
    array_files.write_region(url, chunk.read(), chunk.part.region)


def _join(runs: Sequence[table_files.WrittenRun], url: str, *, locally: bool) -> None:
    run_each([partial(table_files.join_runs, runs, url)], "Joining the pieces", locally=locally)


def _write_arrays(whole: xr.Dataset, dims: list[Any], url: str, label: str = "Predicting") -> None:
    dims, folder = [dim for dim in dims if dim in whole.dims], url.rpartition("/")[0]
    blocks = _Blocks.of(array_files.portable(whole), dims, split=dims)
    whole, lazy = blocks.whole, blocks.lazy

    def write_zarr(dataset: xr.Dataset, at: str) -> None:
        array_files.begin_zarr(dataset, at)
        if lazy:
            run_pass(_Write(folder, partial(_write_region, at)), blocks.source, label)

    if url.lower().endswith(".zarr"):
        write_zarr(whole, url)
        return
    # The values alone go through Zarr, whose attributes would lose their types.
    bare = xr.Dataset({name: (whole[name].dims, whole[name].data) for name in lazy})
    write_zarr(array_files.portable(bare), staged_at := f"{folder}/staged.zarr")
    for variable in (whole.variables[name] for name in lazy):
        variable.data = da.empty(variable.shape, dtype=np.int8, chunks=-1)  # drops their graph
    convert = partial(array_files.write_netcdf, whole, url, lazy, staged_at)
    run_each([convert], "Writing NetCDF", locally=not lazy)
