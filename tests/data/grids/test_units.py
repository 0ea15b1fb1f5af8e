"""Numbers in other units than the fit's are refused, and other spellings are not."""

import numpy as np
import pytest
import xarray as xr

from daskelm import ELMRegressor, ESNRegressor, MLPRegressor, load, read
from daskelm.data.grids.units import conflict
from daskelm.errors import InputError

ALIKE = [
    ("K", "kelvin", "degK", "degrees_K", "Kelvin"),
    ("degC", "Celsius", "degrees Celsius", "degree_C", "DEG C", "°C"),
    ("degF", "fahrenheit"),
    ("m s-1", "m/s", "m s**-1", "m.s^-1", "meters per second", "M/S", "m s⁻¹"),
    ("m s-2", "m/s2", "m/s/s"),
    ("m2 s-2", "m**2 s**-2", "(m/s)^2"),
    ("m", "metres"),
    ("mm", "MM"),
    ("ms",),
    ("mm/day", "mm d-1"),
    ("kg m-2 s-1", "kg/m2/s", "kg/(m^2 s)", "kg s-1 m-2"),
    ("hPa", "mb", "millibars"),
    ("Pa",),
    ("MW",),
    ("mW",),
    ("1", "kg kg-1", "kg/kg", "dimensionless", "-"),
    ("g/kg",),
    ("1e-3", "0.001"),
    ("%", "percent"),
    ("degrees_east", "degree_E", "degrees"),
    ("degrees_west",),
    ("hours since 0000-01-01", "hour since 0000-1-1 00:00:00"),
    ("hours since 0001-01-01",),
]
REFUSAL = "'{}' is in 'K', but the model was fitted on 'degC'"


def test_only_other_meanings_conflict():
    spellings = [(units, group) for group in ALIKE for units in group]
    for ours, group in spellings:
        assert not any(conflict(ours, unstated) for unstated in ("", "unknown"))
        for theirs, other in spellings:
            assert conflict(ours, theirs) == (group != other), (ours, theirs)


@pytest.fixture
def data():
    air, wind = np.random.default_rng(0).normal(10, 3, (2, 300, 4))
    values = {"air": (air, "degC"), "wind": (wind, "m s-1"), "sea": (air - wind / 9, "degC")}
    return xr.Dataset(
        {name: (("time", "x"), own, {"units": units}) for name, (own, units) in values.items()},
        {"time": xr.date_range("2020", periods=300)},
    )


def in_kelvins(data, name):
    return data.assign({name: (data[name] + 273.15).assign_attrs(units="K")})


LAYOUTS = {
    "cells": lambda data: (data[["air", "wind"]], data.sea),
    "maps": lambda data: (data.air.rename(x="level"), data.sea),
    "variables": lambda data: (data[["air"]], data[["wind", "sea"]]),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_stored_model_refuses_other_units(data, layout, store):
    ELMRegressor(8).fit(*layout(data), store=store)
    model = load(store, "r+")
    with pytest.raises(InputError, match=REFUSAL.format("air")):
        model.predict(layout(in_kelvins(data, "air"))[0])
    for name in "air", "sea":
        for operation in model.score, model.evaluate, model.partial_fit, model.forget:
            with pytest.raises(InputError, match=REFUSAL.format(name)):
                operation(*layout(in_kelvins(data, name)))
    respelt = data.assign({n: data[n].assign_attrs(units="Celsius") for n in ("air", "sea")})
    for same in respelt, data.drop_attrs():
        assert model.score(*layout(same)) == model.score(*layout(data))


@pytest.mark.filterwarnings("ignore:The loss was still falling")
@pytest.mark.parametrize("model", [MLPRegressor(4, max_iter=1), ESNRegressor(32, washout=5)])
def test_the_other_families_refuse_them_too(data, model):
    model.fit(*LAYOUTS["cells"](data := data.isel(x=0)))
    for name in "air", "sea":
        with pytest.raises(InputError, match=REFUSAL.format(name)):
            model.score(*LAYOUTS["cells"](in_kelvins(data, name)))


def test_units_follow_their_variables_in_any_order(data):
    model = ELMRegressor(8).fit(data[["air", "wind"]], data.sea)
    xr.testing.assert_equal(model.predict(data[["wind", "air"]]), model.predict(data))


def test_a_fit_without_units_takes_any(data):
    model = ELMRegressor(8).fit(*LAYOUTS["cells"](data.drop_attrs()))
    assert model.score(*LAYOUTS["cells"](data)) > 0.9


@pytest.mark.parametrize("name", ["air", "sea"])
def test_models_in_other_units_do_not_merge(data, name):
    ours, theirs = (
        ELMRegressor(8, scaling=None).fit(*LAYOUTS["cells"](own), batch=batch)
        for batch, own in enumerate([data, in_kelvins(data, name)])
    )
    with pytest.raises(InputError, match="units"):
        ours.merge([theirs])


def test_files_may_spell_their_units_differently(data, tmp_path):
    def write(place, units):
        piece = data.isel(time=slice(100 * place, 100 * place + 100))
        piece.sea.attrs = {"units": units} if units else {}
        piece.to_netcdf(tmp_path / f"{place}.nc")

    for place, units in enumerate([None, "degC", "Celsius"]):
        write(place, units)
    model = ELMRegressor(8).fit(*read(tmp_path, "sea"))
    with pytest.raises(InputError, match=REFUSAL.format("sea")):
        model.score(data, in_kelvins(data, "sea").sea)
    (tmp_path / "2.nc").unlink()
    write(2, "K")
    with pytest.raises(InputError, match=r"'degC' in .*1\.nc, but in 'K'"):
        read(tmp_path, "sea")
