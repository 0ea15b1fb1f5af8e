"""The commands that update a stored model."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from daskelm.cli.options import (
    Activation,
    Batching,
    Computing,
    Data,
    Device,
    Ids,
    Init,
    Model,
    Reading,
    Replace,
    TrainingRows,
    parse_alpha,
    parse_ids,
    parse_numbers,
)
from daskelm.errors import InputError, StaleModelError

if TYPE_CHECKING:
    from daskelm.handles.elm import ELM
    from daskelm.handles.handle import Handle


def add_nodes(
    model: Model,
    count: Annotated[int, Argument(metavar="COUNT")],
    reading: Reading,
    batching: Batching,
    computing: Computing,
    activation: Activation = None,
    init: Init = None,
    weight_scale: Annotated[float | None, Option(help="Multiplies the hidden weights.")] = None,
    data: TrainingRows = None,
    device: Device = "cpu",
) -> None:
    """Add hidden nodes, without the original data."""
    handle = open_elm(model, device)
    rows = rows_for(handle, data, reading, batching)
    handle.add_nodes(count, **rows, **_kind(handle, activation, init), weight_scale=weight_scale)
    report(handle)


def remove_nodes(model: Model, ids: Ids, computing: Computing) -> None:
    """Park hidden nodes. Their statistics stay."""
    report(open_elm(model).remove_nodes(parse_ids(ids)))


def restore_nodes(model: Model, ids: Ids = "") -> None:
    """Bring back parked nodes; by default, all."""
    report(open_elm(model).restore_nodes(parse_ids(ids) if ids else None))


def compact(model: Model) -> None:
    """Drop parked and reserve nodes for good."""
    report(open_elm(model).compact())


def set_alpha(model: Model, alpha: Annotated[str, Argument(metavar="ALPHA")]) -> None:
    """Solve again with another ridge, or auto."""
    report(open_elm(model).set_alpha(parse_alpha(alpha)))


def add_rows(
    model: Model,
    data: Data,
    reading: Reading,
    batching: Batching,
    computing: Computing,
    replace: Replace = False,
    again: Annotated[bool, Option("--again", help="Learn rows that were learned before.")] = False,
) -> None:
    """Learn more rows. Those of an earlier fit or add-rows are recognised, and left alone."""
    from daskelm.handles.elm import ELM
    from daskelm.handles.families import open_handle

    handle = open_handle(model, "r+")
    rows = rows_for(handle, data, reading, batching)
    if isinstance(handle, ELM):
        rows |= {"replace": replace, "again": again}
    elif "batch" in rows or replace:
        raise InputError(f"{model} holds a perceptron, which has no batches.")
    report(handle.partial_fit(**rows))
    options = handle.reading_
    if options.holdout and not (options.held_out_period or options.held_out_groups):
        print(f"As in the fit, {100 * options.holdout:g}% of the rows are held out.")


def forget(
    model: Model,
    data: Data,
    reading: Reading,
    batching: Batching,
    computing: Computing,
    trust: Annotated[
        bool,
        Option("--trust", help="Subtract rows that a model without a copy of them cannot confirm."),
    ] = False,
) -> None:
    """Unlearn rows, and delete them from the store."""
    handle = open_elm(model)
    report(handle.forget(**rows_for(handle, data, reading, batching), trust=trust))


def tune(
    model: Model,
    sizes: Annotated[str | None, Option(help="Numbers of nodes, with commas.")] = None,
    alphas: Annotated[str | None, Option(help="Ridges, with commas.")] = None,
) -> None:
    """Choose the size and the ridge from the statistics."""
    from daskelm.cli import printing

    handle = open_elm(model).tune(parse_numbers(sizes, int), parse_numbers(alphas, float))
    printing.print_scores(handle.cv_results_)
    report(handle)


def prune(model: Model, keep: Annotated[int, Option(help="How many nodes to keep.")]) -> None:
    """Keep the most useful nodes, and park the rest."""
    report(open_elm(model).prune(keep))


def grow(
    model: Model,
    reading: Reading,
    batching: Batching,
    computing: Computing,
    max_nodes: Annotated[int, Option(help="The most nodes to try.")] = 4096,
    activation: Activation = None,
    init: Init = None,
    data: TrainingRows = None,
    device: Device = "cpu",
) -> None:
    """Add nodes until the validation error stops falling."""
    from daskelm.cli import printing

    handle = open_elm(model, device)
    rows = rows_for(handle, data, reading, batching)
    handle.grow(max_nodes, **rows, **_kind(handle, activation, init))
    printing.print_growth(handle.history_[-1]["errors"])
    report(handle)


def choose_nodes(
    model: Model,
    reading: Reading,
    batching: Batching,
    computing: Computing,
    data: TrainingRows = None,
    device: Device = "cpu",
) -> None:
    """Choose guided nodes again from the present rows, so that forgotten ones leave no trace."""
    handle = open_elm(model, device)
    report(handle.choose_nodes(**rows_for(handle, data, reading, batching)))


COMMANDS = (
    *(add_nodes, remove_nodes, restore_nodes, compact, set_alpha),
    *(add_rows, forget, tune, prune, grow, choose_nodes),
)


def open_elm(model: str, device: str = "cpu", mode: str = "r+") -> ELM:
    from daskelm.handles.elm import ELM
    from daskelm.handles.families import open_handle

    handle = open_handle(model, mode, device=device)
    if not isinstance(handle, ELM):
        raise InputError(f"{model} holds a perceptron, and this command is for ELMs.")
    return handle


def rows_for(
    handle: Handle, data: str | None, reading: Reading, batching: Batching
) -> dict[str, Any]:
    from daskelm.cli.arguments import open_for_update

    return {} if data is None else open_for_update(handle, data, reading, batching)


def _kind(handle: Handle, activation: str | None, init: str | None) -> dict[str, Any]:
    given = {name: value for name, value in (("activation", activation), ("init", init)) if value}
    if given and handle.schema_.series:
        raise InputError(f"An echo-state network adds reservoirs. Leave out --{min(given)}.")
    return given


def report(handle: Handle) -> None:
    from daskelm.cli import printing

    try:
        printing.print_change(handle)
    except StaleModelError:  # which must not have the command run again
        print("Done. Another writer has changed the model since.")
