"""Open the files behind a path with the reader for their format."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from daskelm.data.containers.recognition import is_xarray
from daskelm.data.readers.formats import FORMATS, format_of
from daskelm.data.readers.listing import find_files
from daskelm.data.readers.request import Data, Options, Request
from daskelm.errors import InputError


def read(
    source: Any,
    target: str | Sequence[str] | None = None,
    features: str | Sequence[str] | None = None,
    drop: str | Sequence[str] | None = None,
    *,
    weight: str | None = None,
    folds: str | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Open files as lazy X and y. Their rows are read only when a model needs them.

    Parameters
    ----------
    source : str, path, list of those, or xarray.Dataset
        A file, a folder, a glob or a URL such as ``s3://bucket/sales``, of Parquet, Delta, CSV,
        NetCDF, Zarr, HDF5 or libsvm.
    target : str or sequence of str, optional
        What is to be predicted. In any of these names, letter case matters only where two of the
        data's own differ by it, and a string may list several, with commas.
    features : str or sequence of str, optional
        By default, all columns that have no other use. On a grid, these may be coordinates.
    drop : str or sequence of str, optional
        Columns to leave out of the features.
    weight : str, optional
        The column of sample weights.
    folds : str, optional
        The column of fold labels.
    **options
        ``format`` names the format, where the suffix does not. ``missing`` lists more marks of a
        missing value, and ``categorical`` the columns whose numbers are codes. For CSV,
        ``separator``, ``decimal``, ``header``, ``skip_rows``, ``skip_footer``, ``date_format`` and
        ``encoding`` settle what the file leaves open.

    Returns
    -------
    X : Dask DataFrame, xarray object or Dask array
        For tables, for grids and for libsvm, in that order.
    y : lazy like X, or None
        None without a target.
    sample_weight : lazy like X, or None
        Only with `weight` or `folds`, so that the results are in the order of ``fit``'s arguments.
    folds : lazy like X
        Only with `folds`.

    Raises
    ------
    InputError
        If a file can be read in more than one way. The message names the option that settles it.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from daskelm import ELMRegressor, read
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "flats.csv")
    ...     _ = path.write_text("town;area;price\\nOslo;41,5;310\\nBath;63,0;280\\n")
    ...     X, y = read(path, target="price")
    ...     X.compute().area.tolist(), ELMRegressor(4).fit(X, y).n_samples_seen_
    ([41.5, 63.0], 2)
    """
    if strays := {*options} - {*(known := [field.name for field in fields(Options)])}:
        raise InputError(f"read has no option {strays.pop()!r}. It has: {', '.join(known)}.")
    for name in {"missing", "categorical"} & {*options}:
        values = options[name]
        options[name] = tuple(map(str, values if isinstance(values, list | tuple) else [values]))
    data = open_data(source, Options(**options))
    roles = {"y": target or data.default_target, "sample_weight": weight, "folds": folds}
    others = {role: data.resolved(names) for role, names in roles.items() if names}
    chosen = None if features is None else data.resolved(features)
    found = data.select(Request(chosen, data.resolved(drop), others))
    return tuple(map(found.get, ["X", *roles][: 4 if folds else 3 if weight else 2]))


def open_data(source: Any, options: Options) -> Data:
    if is_xarray(source):
        from daskelm.data.readers.gridded import GridData

        return GridData(source, options)
    files = find_files(source)
    formats = {options.format or format_of(file) for file in files}
    if len(formats) > 1:
        raise InputError(
            f"{source} holds files of several formats ({', '.join(sorted(formats))}). Choose some "
            "with a pattern, such as 'folder/*.parquet'."
        )
    if (name := formats.pop()) not in FORMATS:
        raise InputError(f"--format must be one of {', '.join(FORMATS)}, not {name!r}.")
    return FORMATS[name].load()(files, replace(options, format=name))
