"""The commands that read a stored model and leave it as it is."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from daskelm.cli.options import Computing, Data, Device, Json, Model, Overwrite, Reading
from daskelm.errors import InputError

Output = Annotated[
    str, Option("--output", "-o", help="A .zarr, .parquet, .csv or .nc path, perhaps on s3://.")
]


def predict(
    model: Model,
    data: Data,
    reading: Reading,
    computing: Computing,
    output: Output,
    ids: Annotated[str | None, Option("--id", help="Columns to carry along, with commas.")] = None,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    std: Annotated[bool, Option("--std", help="Add each prediction's spread.")] = False,
    device: Device = "cpu",
    overwrite: Overwrite = False,
) -> None:
    """Write a prediction for each row, in the order of the input."""
    from daskelm.cli.arguments import open_for_prediction
    from daskelm.handles.families import open_handle

    handle = open_handle(model, device=device)
    _require_apart(output, data)
    rows = open_for_prediction(handle, data, reading, ids)
    n_rows = handle.predict_to(
        rows["X"], output, ids=rows.get("ids"), proba=proba, std=std, overwrite=overwrite
    )
    print(f"Wrote {n_rows:,} predictions to {output}")


def forecast(
    model: Model,
    data: Data,
    reading: Reading,
    computing: Computing,
    output: Output,
    device: Device = "cpu",
    overwrite: Overwrite = False,
) -> None:
    """Write the next values of each series in DATA, with their times."""
    from daskelm.cli.arguments import open_for_forecast
    from daskelm.handles.families import open_handle
    from daskelm.handles.forecasting import write_forecasts

    handle = open_handle(model, device=device)
    _require_apart(output, data)
    table = open_for_forecast(handle, data, reading)
    n_rows = write_forecasts(handle, table, output, overwrite=overwrite)
    print(f"Wrote {n_rows:,} forecasts to {output}")


def score(
    model: Model,
    data: Data,
    reading: Reading,
    computing: Computing,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Measure the usual metrics, each beside a baseline that ignores the inputs."""
    from daskelm.cli import printing
    from daskelm.cli.arguments import open_for_model
    from daskelm.handles.families import open_handle

    handle = open_handle(model, device=device)
    scores = handle.evaluate(**open_for_model(handle, data, reading))
    printing.print_score(scores, as_json=as_json)


def explain(
    model: Model,
    data: Data,
    reading: Reading,
    computing: Computing,
    columns: Annotated[
        list[str] | None,
        Option("--column", help="Show its effect, in place of the top three's; can be repeated."),
    ] = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Rank the columns by importance, and show their effects."""
    from daskelm.cli.arguments import open_for_model
    from daskelm.cli.explaining import print_explanation
    from daskelm.handles.families import open_handle

    handle = open_handle(model, device=device)
    rows = open_for_model(handle, data, reading)
    importance = handle.importance(**rows)
    effects = [handle.effect(rows["X"], column) for column in columns or importance.index[:3]]
    print_explanation(importance, effects, as_json=as_json)


def info(model: Model, as_json: Json = False) -> None:
    """Describe a model and its store."""
    from daskelm.cli import printing
    from daskelm.handles.families import open_handle

    printing.describe(open_handle(model), as_json=as_json)


def save(
    model: Model,
    output: Annotated[str, Argument(metavar="OUTPUT")],
    statistics: Annotated[
        bool | None, Option(help="For updates; by default, unless they would give rows away.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Copy a model without its training rows."""
    from daskelm.handles.families import open_handle

    open_handle(model).save(output, overwrite=overwrite, statistics=statistics)
    print(f"Saved {output}, with no training rows")


def verify(model: Model, computing: Computing) -> None:
    """Check every checksum in a store."""
    from dask.utils import format_bytes

    import daskelm

    print(f"{model} is sound: {format_bytes(daskelm.verify(model))} checked")


def report(
    model: Model,
    reading: Reading,
    computing: Computing,
    output: Annotated[Path, Option("--output", "-o", help="An .html path.")],
    data: Annotated[str | None, Option(help="Rows to judge and explain the model on.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a page on what a model predicts, how well, and why."""
    from daskelm.cli.arguments import open_for_model
    from daskelm.data.writers.replacing import replacing
    from daskelm.handles.families import open_handle

    handle = open_handle(model)
    with replacing(output, [".html"], overwrite=overwrite) as draft:
        rows = open_for_model(handle, data, reading) if data else {}
        # Names alone: the page is for others, who need not learn this machine's paths.
        page = handle.report(**rows, title=Path(model).name, data_name=Path(data or "").name)
        draft.write_text(page, "utf-8")
    print(f"Wrote {output}")


def export(
    model: Model,
    reading: Reading,
    output: Annotated[Path, Option("--output", "-o", help="An .onnx path.")],
    data: Annotated[
        str | None, Option(help="Rows in which to find categories whose text the store lacks.")
    ] = None,
    dtype: Annotated[str, Option(help="Of the input and outputs: float32 or float64.")] = "float64",
    overwrite: Overwrite = False,
) -> None:
    """Write a model as ONNX, to serve it without daskelm."""
    from daskelm.cli.arguments import open_for_prediction
    from daskelm.data.writers.replacing import replacing
    from daskelm.handles.families import open_handle

    with replacing(output, [".onnx"], overwrite=overwrite) as draft:
        handle = open_handle(model)
        rows = open_for_prediction(handle, data, reading, None)["X"] if data else None
        draft.write_bytes(handle.to_onnx(dtype, X=rows).SerializeToString())
    print(f"Wrote {output}")


def _require_apart(output: str, data: str) -> None:
    from daskelm.data.readers.listing import find_files

    place = Path(output.rpartition("://")[2]).expanduser().resolve()
    if place in {Path(file.path).resolve() for file in find_files(data)}:
        raise InputError(f"{output} is part of the input, so it is never overwritten.")


COMMANDS = predict, forecast, score, explain, info, save, verify, report, export
