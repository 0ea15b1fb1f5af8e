"""The commands for batches, and for parts that other jobs make."""

from glob import glob
from typing import Annotated

from typer import Argument, Option

from daskelm.cli.changing import open_elm, report, rows_for
from daskelm.cli.options import (
    Batching,
    Computing,
    Data,
    Device,
    Model,
    Overwrite,
    Reading,
    Replace,
)


def drop_batches(model: Model, names: Annotated[list[str], Argument(metavar="NAME...")]) -> None:
    """Unlearn whole batches, without reading a row."""
    report(open_elm(model).drop_batches(names))


def fit_part(
    model: Model,
    data: Data,
    reading: Reading,
    batching: Batching,
    computing: Computing,
    output: Annotated[str, Option("--output", "-o", help="Where to store the part.")],
    keep: Annotated[str, Option(help="auto, statistics, inputs or hidden.")] = "auto",
    device: Device = "cpu",
    overwrite: Overwrite = False,
) -> None:
    """Summarise other rows with a model's nodes, to be merged. The model is only read."""
    handle = open_elm(model, device, mode="r")
    rows = rows_for(handle, data, reading, batching)
    part = handle.fit_part(**rows, store=output, keep=keep, overwrite=overwrite)
    print(f"{output} has {part.n_samples_seen_:,} rows, as {', '.join(part.batches_.index)}.")


def merge(
    model: Model,
    parts: Annotated[list[str], Argument(metavar="PART...", help="Stores, or a quoted glob.")],
    computing: Computing,
    replace: Replace = False,
) -> None:
    """Take in the rows of parts, each only once."""
    paths = [path for pattern in parts for path in sorted(glob(pattern)) or [pattern]]
    report(open_elm(model).merge(paths, replace=replace))


COMMANDS = drop_batches, fit_part, merge
