"""solver="blocked": models whose HᵀH stays in the store, as one tile for each pair of blocks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from daskelm.engine.jobs.tiles import Factor, Tile, cross, write_tile
from daskelm.engine.memory import require_disk
from daskelm.engine.reduction import run_each
from daskelm.errors import InputError
from daskelm.features.evaluator import hidden_dtype
from daskelm.features.layer import Layer
from daskelm.features.nodes.blocks import NodeBlock
from daskelm.features.uncertainty import fit_inverse_temperature, left_out
from daskelm.linalg.alpha import best_index, choose_alpha, gcv, grid_of
from daskelm.linalg.arrays import Floats
from daskelm.linalg.solvers.quadrature import Spectrum
from daskelm.linalg.solvers.ridge import solution_from
from daskelm.linalg.summary import Summary
from daskelm.model.calibration import Calibration
from daskelm.model.passes import adopting, summarise
from daskelm.model.state import Model
from daskelm.store.items import Writer
from daskelm.store.segments import StoredSegment, as_source

_REACH = 20  # one factor can judge the ridges within this ratio of its own
_MOST_FACTORS = 8


def append(model: Model, writer: Writer | None, first_block: int) -> Model:
    """Store H of the layer's blocks from `first_block` on, and all the tiles that they are in."""
    writer, layer, ledger = _required(model, writer), model.layer, model.ledger
    n_new = sum(map(len, layer.blocks[first_block:]))
    size = n_new * ledger.n_rows * hidden_dtype(ledger.precision).itemsize
    require_disk(writer.root, size + 8 * n_new * len(layer), "Use fewer nodes, or a larger disk.")
    tiles, summaries = dict(model.tiles or {}), [*model.statistics.get()]
    for block in layer.blocks[first_block:]:
        alone = replace(model, layer=Layer(layer.scaling, (block,)))
        result = summarise(alone, as_source(model.segments or ()), ledger.precision, writer)
        (summary,) = result.folds
        tiles[_key(block, block)] = write_tile(writer, summary.hh)
        summaries.append(replace(summary, hh=summary.hh.diagonal()[:, None].copy()))
        ledger = replace(ledger, n_rows=summary.count, weight=summary.weight)
        model = adopting(model, result, (_side_by_side(summaries),), ledger)
    means, segments = (
        model.statistics.get()[0].h_mean,
        cast(Sequence[StoredSegment], model.segments),
    )
    actions = {}
    for index, (block, nodes) in [*enumerate(layer.spans())][first_block:]:
        for earlier in layer.blocks[:index]:
            pair = Layer(layer.scaling, (block, earlier))
            kept = [
                replace(s, hidden={b.key: s.hidden[b.key] for b in pair.blocks}) for s in segments
            ]
            actions[_key(block, earlier)] = partial(
                cross, pair, means[nodes], kept, model.schema, writer
            )
    tiles |= zip(actions, run_each([*actions.values()], "Forming tiles"), strict=True)
    return model.changed(tiles=tiles)


def solve(model: Model, writer: Writer | None) -> Model:
    """An automatic ridge is sought near a first guess, with a new factor only to move on."""
    writer, active = _required(model, writer), model.active
    summary, tiles = _active_summary(model), _active_tiles(model)
    alphas = grid_of(summary, model.least_alpha)
    is_auto = model.settings.alpha == "auto"
    alpha = _first_guess(model, summary, tiles[0, 0]) if is_auto else model.alpha
    freedom, is_final = float(active.sum()), not is_auto
    for attempt in range(_MOST_FACTORS):
        factor = Factor.of(tiles, alpha, writer)
        coef = factor.solve(summary.ht)
        solution = solution_from(summary, coef, alpha, "blocked")
        needs_spectrum = not is_final or (not is_auto and model.calibration.sample.rows is not None)
        spectrum = Spectrum.of(factor.solve, alpha, coef) if needs_spectrum else None
        factor.delete()
        if spectrum is None:
            break
        near = alphas[np.abs(np.log(alphas / alpha)) < np.log(_REACH)] if is_auto else np.r_[alpha]
        squares = solution.residual.sum() * summary.weight + spectrum.added_squares(near)
        best = best_index(gcv(squares, spectrum.freedom(near), model.as_splits((summary,))))
        freedom = float(spectrum.freedom(near)[best])
        if near[best] == alpha:
            break
        at_edge = best in (0, len(near) - 1) and alphas[0] < near[best] < alphas[-1]
        alpha, is_final = float(near[best]), not at_edge or attempt == _MOST_FACTORS - 2
    return _calibrated(replace(model, solved=solution), freedom)


def _required(model: Model, writer: Writer | None) -> Writer:
    if writer is None or model.segments is None:
        raise InputError(
            'A model with solver="blocked" is updated in the store that it was fitted in. Open '
            'that with load(path, mode="r+").'
        )
    return writer


def _key(block: NodeBlock, earlier: NodeBlock) -> str:
    return f"{block.key}:{earlier.key}"


def _side_by_side(summaries: Sequence[Summary]) -> Summary:
    names = "h_mean", "hh", "ht", "noise"
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(s, name) for s in summaries]) for name in names
    }
    return replace(summaries[0], **joined)


def _active_summary(model: Model) -> Summary:
    (whole,), active = model.statistics.get(), model.active
    return replace(whole, h_mean=whole.h_mean[active], hh=whole.hh[active], ht=whole.ht[active])


def _active_tiles(model: Model) -> dict[tuple[int, int], Tile]:
    stored = model.tiles or {}
    used = [
        (b, model.active[nodes]) for b, nodes in model.layer.spans() if model.active[nodes].any()
    ]
    return {
        (i, j): Tile(stored[_key(block, earlier)], rows, columns)
        for i, (block, rows) in enumerate(used)
        for j, (earlier, columns) in enumerate(used[: i + 1])
    }


def _first_guess(model: Model, summary: Summary, corner: Tile) -> float:
    """The last ridge, or the first block's own, in proportion to the number of nodes."""
    alphas = grid_of(summary, model.least_alpha)
    if model.previous:
        guess = model.previous[1].alpha
    else:
        size = int(corner.rows.sum())
        first = replace(
            summary, h_mean=summary.h_mean[:size], hh=corner.read(), ht=summary.ht[:size]
        )
        guess = choose_alpha(model.as_splits((first,)), model.backend) * summary.n_nodes / size
    distances: Floats = np.abs(np.log(alphas / max(guess, alphas[0])))
    return float(alphas[distances.argmin()])


def _calibrated(model: Model, freedom: float) -> Model:
    """Every row is taken to have the mean leverage."""
    if (rows := model.calibration.sample.rows) is None:
        return model
    batch = model.schema.batch(rows)
    outputs = left_out(model.network.outputs(batch.x), batch, np.r_[freedom / model.ledger.n_rows])
    return replace(model, calibration=Calibration(fit_inverse_temperature(outputs, batch)))
