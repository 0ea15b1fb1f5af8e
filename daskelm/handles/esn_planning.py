"""From an echo-state network's parameters to the checked plan of its first fit."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from daskelm.data.cells.columns import Columns
from daskelm.data.reading import ReadingOptions
from daskelm.data.schema import Schema
from daskelm.data.series.memory_of_series import FIRST_FOLDS, SeriesMemory
from daskelm.data.series.stepping import Stepping
from daskelm.errors import InputError
from daskelm.features.reservoirs.dynamics import Design
from daskelm.handles.planning import plan_fit
from daskelm.model.fitting.first_fit import FitPlan
from daskelm.model.fitting.initialisation import checked_scale
from daskelm.model.series.recurrence import ForwardInSeries, recipe_of
from daskelm.model.settings import Keep, checked_amount, checked_count, checked_seed

if TYPE_CHECKING:
    from daskelm.handles.esn import ESN


def blank_memory(
    esn: ESN, columns: Columns, series: Any, reading: ReadingOptions, *, has_times: bool
) -> SeriesMemory:
    """`series` is the name of a column, or anything else. The times are those of X's index."""
    if not 0 < checked_amount(esn.leak_rate, "leak_rate") <= 1:
        raise InputError(f"leak_rate must be above 0 and at most 1, not {esn.leak_rate}.")
    names = columns.names or ()
    if isinstance(series, str) and series not in names:
        raise InputError(f"The series column {series!r} must be among the features.")
    time = None if reading.time is None else reading.time_column(columns)
    # The time only grows, so the reservoir gets its place in the day, week and year alone.
    ignored = () if time is None else (time - (columns.kinds or ())[:time].count("category"),)
    design = Design(
        seed=checked_seed(esn.random_state),
        spectral_radius=checked_amount(esn.spectral_radius, "spectral_radius"),
        leak_rate=float(esn.leak_rate),
        weight_scale=checked_scale(esn.weight_scale),
        ignored_features=ignored,
    ).measured()
    is_auto = isinstance(esn.washout, str) and esn.washout == "auto"
    washout = checked_count(design.reach if is_auto else esn.washout, 'washout, unless "auto",', 0)
    place = names.index(series) if isinstance(series, str) else None
    stepping = Stepping(design.reach, place, time, is_timed_by_index=has_times and time is None)
    return SeriesMemory.blank(design, stepping, washout, columns.count + stepping.is_timed_by_index)


def plan_reservoirs(esn: ESN, schema: Schema, keep: Keep) -> FitPlan:
    if isinstance(esn.scaling, str) and esn.scaling != "standard":
        # The robust scaling clips to a range that widens, which would change earlier states.
        raise InputError(f'scaling must be "standard", None or (mean, scale), not {esn.scaling!r}.')
    assert schema.series is not None
    plan = plan_fit(esn, schema, keep, has_folds=True)
    return replace(
        plan,
        schema=plan.schema.with_fold_labels(FIRST_FOLDS),
        recipe=recipe_of(schema.series.design),
        validation=ForwardInSeries(),
    )


def require_one_sample_dim(columns: Columns, series: Any) -> None:
    if len(columns.sample_dims) > 1 and series is None:
        raise InputError(
            f"The rows run along several dimensions ({', '.join(columns.sample_dims)}), so they "
            "are not one series. Pass series= with a label for each cell."
        )
