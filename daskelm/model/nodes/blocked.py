"""solver="blocked": models whose HᵀH stays in the store, as one tile for each pair of blocks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from daskelm.engine.jobs.grouping import Batches
from daskelm.engine.jobs.scan import ScanResult
from daskelm.engine.jobs.tiles import Factor, Tile, cross, write_tile
from daskelm.engine.memory import require_disk
from daskelm.engine.reduction import run_each
from daskelm.errors import InputError
from daskelm.features.nodes.blocks import NodeBlock
from daskelm.features.probabilities import ProbabilityLink
from daskelm.features.uncertainty import left_out
from daskelm.linalg.alpha import best_index, choose_alpha, gcv, grid_of
from daskelm.linalg.arrays import Floats, hidden_dtype
from daskelm.linalg.solvers.quadrature import Spectrum
from daskelm.linalg.solvers.ridge import solution_from
from daskelm.linalg.summary import BY_NODE, Diagonal, Summary
from daskelm.model import passes
from daskelm.model.calibration import Calibration
from daskelm.model.partitions.partition import Partition
from daskelm.model.partitions.statistics import Tiles
from daskelm.model.rows.batches import unsummarised
from daskelm.model.state import Model
from daskelm.store.items import Writer
from daskelm.store.segments import StoredSegment

_REACH = 20  # one factor can judge the ridges within this ratio of its own
_MOST_FACTORS = 8


def fit(model: Model, found: ScanResult) -> Model:
    scan, *others = found[Batches].in_order()
    if others or scan.name:
        raise InputError('solver="blocked" learns its rows at once, so they have no batches.')
    precision = "float64" if model.settings.precision == "auto" else model.settings.precision
    return solve(_with_tiles(model, unsummarised(scan, 0, precision), 0, {}, []))


def append(model: Model, statistics: Tiles, first_block: int) -> Model:
    (partition,) = model.partitions
    return _with_tiles(model, partition, first_block, dict(statistics.tiles), [statistics.diagonal])


def _with_tiles(
    model: Model,
    partition: Partition,
    first_block: int,
    tiles: dict[str, Any],
    parts: list[Diagonal],
) -> Model:
    """Store H of the layer's blocks from `first_block` on, and all the tiles that they are in."""
    writer, layer, precision = _required(model), model.layer, partition.precision
    n_new = sum(map(len, layer.blocks[first_block:]))
    size = n_new * partition.n_rows * hidden_dtype(precision).itemsize
    require_disk(writer.root, size + 8 * n_new * len(layer), "Use fewer nodes, or a larger disk.")
    for block in layer.blocks[first_block:]:
        alone = replace(model, layer=replace(layer, blocks=(block,)))
        result = passes.summarise(alone, passes.feed_for(partition, None), precision)
        (summary,) = result.folds
        tiles[tile_key(block, block)] = write_tile(writer, summary.hh)
        parts.append(Diagonal(**summary.totals(), diagonal=summary.hh.diagonal().copy()))
        partition = replace(partition, segments=passes.with_hidden(partition.segments, result))
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in (*BY_NODE, "diagonal")
    }
    whole, segments = replace(parts[0], **joined), cast(Sequence[StoredSegment], partition.segments)
    actions = {}
    for index, (block, nodes) in [*enumerate(layer.spans())][first_block:]:
        for earlier in layer.blocks[:index]:
            pair = replace(layer, blocks=(block, earlier))
            kept = [
                replace(s, hidden={b.key: s.hidden[b.key] for b in pair.blocks}) for s in segments
            ]
            actions[tile_key(block, earlier)] = partial(
                cross, pair, whole.h_mean[nodes], kept, model.schema, writer
            )
    tiles |= zip(actions, run_each([*actions.values()], "Forming tiles"), strict=True)
    partition = replace(partition, n_rows=whole.count, statistics=Tiles(whole, tiles))
    return passes.after_passes(model, [passes.Passed(partition, result.sample)])


def solve(model: Model) -> Model:
    """An automatic ridge is sought near a first guess, with a new factor only to move on."""
    writer, active, statistics = _required(model), model.active, cast(Tiles, model.total)
    whole, tiles = statistics.diagonal, _active_tiles(model, statistics)
    summary = Diagonal(**whole.totals(active), diagonal=whole.diagonal[active])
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
        best = best_index(gcv(squares, spectrum.freedom(near), summary, model.evidence))
        freedom = float(spectrum.freedom(near)[best])
        if near[best] == alpha:
            break
        at_edge = best in (0, len(near) - 1) and alphas[0] < near[best] < alphas[-1]
        alpha, is_final = float(near[best]), not at_edge or attempt == _MOST_FACTORS - 2
    return _calibrated(replace(model, solved=solution), freedom)


def _required(model: Model) -> Writer:
    if model.writer is None or model.settings.keep != "hidden":
        raise InputError(
            'A model with solver="blocked" is updated in the store that it was fitted in. Open '
            'that with load(path, mode="r+").'
        )
    return model.writer


def tile_key(block: NodeBlock, earlier: NodeBlock) -> str:
    return f"{block.key}:{earlier.key}"


def _active_tiles(model: Model, statistics: Tiles) -> dict[tuple[int, int], Tile]:
    used = [
        (b, model.active[nodes]) for b, nodes in model.layer.spans() if model.active[nodes].any()
    ]
    return {
        (i, j): Tile(statistics.tiles[tile_key(block, earlier)], rows, columns)
        for i, (block, rows) in enumerate(used)
        for j, (earlier, columns) in enumerate(used[: i + 1])
    }


def _first_guess(model: Model, summary: Diagonal, corner: Tile) -> float:
    """The last ridge, or the first block's own, in proportion to the number of nodes."""
    alphas = grid_of(summary, model.least_alpha)
    if model.previous:
        guess = model.previous[1].alpha
    else:
        size = int(corner.rows.sum())
        first = Summary(**summary.totals(slice(size)), hh=corner.read())
        guess = (
            choose_alpha(model.validation.of_folds((first,), model.evidence), model.backend)
            * summary.n_nodes
            / size
        )
    distances: Floats = np.abs(np.log(alphas / max(guess, alphas[0])))
    return float(alphas[distances.argmin()])


def _calibrated(model: Model, freedom: float) -> Model:
    """Every row is taken to have the mean leverage."""
    if (rows := model.calibration.sample.rows) is None:
        return model
    batch = model.schema.examples(rows)
    outputs = left_out(model.network.outputs(batch.x), batch, np.r_[freedom / model.n_rows])
    return replace(model, calibration=Calibration(ProbabilityLink.fit(outputs, batch).slopes))
