"""Options that several commands share."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Option

from daskelm.errors import InputError

Model = Annotated[str, Argument(metavar="MODEL", help="The model's store: a folder, or s3://.")]
Data = Annotated[str, Argument(metavar="DATA", help="A file, a folder or a quoted glob.")]
TrainingRows = Annotated[str | None, Option(help="The training rows, if the model keeps none.")]
Ids = Annotated[str, Option(help="Node ids and ranges, such as 3,17,100-199.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result at that path.")]
Replace = Annotated[bool, Option("--replace", help="Replace a batch of the same name.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Activation = Annotated[str | None, Option(help="tanh, sigmoid, relu, fourier or rbf.")]
Init = Annotated[str | None, Option(help="guided, random, normal or sobol.")]
Device = Annotated[str, Option(help="cpu or cuda.")]


@dataclass(frozen=True)
class Reading:
    """Which columns of DATA to use, and how to read them."""

    target: Annotated[str | None, Option(help="What is to be predicted; several, with commas.")] = (
        None
    )
    features: Annotated[str | None, Option(help="Names, with commas; by default, all.")] = None
    drop: Annotated[str | None, Option(help="Names to leave out, with commas.")] = None
    weight: Annotated[str | None, Option(help="The name of the sample weights.")] = None
    folds: Annotated[str | None, Option(help="The name of the fold labels.")] = None
    format: Annotated[
        str | None, Option(help="parquet, delta, csv, netcdf, zarr, hdf5 or libsvm.")
    ] = None
    missing: Annotated[list[str] | None, Option(help="A mark of no value; can be repeated.")] = None
    categorical: Annotated[str | None, Option(help="Columns that hold codes, with commas.")] = None
    separator: Annotated[str | None, Option(help="CSV: what parts the cells.")] = None
    decimal: Annotated[str | None, Option(help="CSV: the decimal mark.")] = None
    skip_rows: Annotated[int | None, Option(help="CSV: the lines above the header.")] = None
    skip_footer: Annotated[int | None, Option(help="CSV: the lines below the rows.")] = None
    header: Annotated[bool | None, Option(help="CSV: whether the first line names columns.")] = None
    date_format: Annotated[str | None, Option(help="CSV: such as %d/%m/%Y.")] = None
    encoding: Annotated[str | None, Option(help="CSV: such as cp1252, if not UTF-8.")] = None


@dataclass(frozen=True)
class Batching:
    """Which batch the rows of DATA belong to."""

    batch: Annotated[str | None, Option(help="A name for these rows.")] = None
    batch_by: Annotated[str | None, Option(help="The name of each row's batch label.")] = None


@dataclass(frozen=True)
class Series:
    """How the rows of DATA follow each other in time."""

    time: Annotated[
        str | None, Option(help="The name of the time: lag by it, and hold out the latest rows.")
    ] = None
    by: Annotated[str | None, Option(help="The names that tell series apart, with commas.")] = None
    lags: Annotated[str | None, Option(help="How many of the target's latest values to use.")] = (
        None
    )
    horizon: Annotated[str | None, Option(help="The steps ahead; several, with commas.")] = None
    step: Annotated[str | None, Option(help="Such as 1h; by default, the commonest gap.")] = None

    @property
    def is_lagged(self) -> bool:
        return self.lags is not None or self.horizon is not None


@dataclass(frozen=True)
class Computing:
    """Where the work is done; by default, in threads."""

    scheduler: Annotated[str | None, Option(help="The address of a running Dask scheduler.")] = None
    cluster: Annotated[str | None, Option(help="Submit jobs to slurm, pbs, sge or lsf.")] = None
    workers: Annotated[str | None, Option(help="Processes to start, or a range: 2-20.")] = None
    memory_limit: Annotated[str | None, Option(help="For each worker, such as 4GiB.")] = None


def parse_alpha(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def parse_numbers(text: str | None, kind: type) -> list[Any] | None:
    try:
        return [kind(item) for item in text.split(",")] if text else None
    except ValueError:
        raise InputError(f"Expected numbers with commas, such as 64,128, not {text!r}.") from None


def parse_ids(text: str) -> list[int]:
    ids: list[int] = []
    for item in text.split(","):
        first, dash, last = (part.strip() for part in item.partition("-"))
        last = last if dash else first
        if not (first.isdecimal() and last.isdecimal() and 0 <= int(last) - int(first) < 10**6):
            raise InputError(f"--ids takes ids and ranges, such as 3,17,100-199, not {item!r}.")
        ids += range(int(first), int(last) + 1)
    return ids
