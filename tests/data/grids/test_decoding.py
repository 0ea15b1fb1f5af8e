"""What stored numbers mean, against the NetCDF library's own masking and scaling."""

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr

from daskelm import ELMRegressor, read

STORED = np.arange(-20, 80)
PACKED = {"scale_factor": 0.5, "add_offset": 280.0}
FORMS = {
    "default float": ("f4", {}),
    "default double": ("f8", {}),
    "default short": ("i2", {}),
    "default packed": ("i2", PACKED),
    "range": ("f4", {"valid_range": np.array([0, 50], "f4")}),
    "minimum": ("i4", {"valid_min": np.int32(3)}),
    "packed range": ("i2", PACKED | {"valid_range": np.array([0, 50], "i2")}),
    "negative scale": ("i2", {"scale_factor": -0.1, "valid_max": np.int16(7)}),
    "missing value": ("i2", PACKED | {"missing_value": np.int16(5)}),
    "unsigned": ("i1", {"_Unsigned": "true", "valid_range": np.array([1, -6], "i1")}),
}


def write_netcdf(path, dtype, attrs):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("n", len(STORED))
        file.createVariable("x", "f4", "n")[:] = STORED
        y = file.createVariable("y", dtype, "n")
        y[: None if dtype == "i1" else 90] = STORED[: None if dtype == "i1" else 90]
        y.setncatts(attrs)
    with netCDF4.Dataset(path) as file:
        return file["y"][:].astype(float).filled(np.nan)


@pytest.mark.parametrize("form", FORMS)
def test_netcdf_under_any_suffix_or_as_xarray_opens_it(form, tmp_path):
    expected = write_netcdf(path := tmp_path / "data.h5", *FORMS[form])
    assert np.isnan(expected).any()
    np.testing.assert_allclose(read(path, "y")[1], expected, rtol=1e-6)
    for decodes in True, False:
        data = xr.load_dataset(path, engine="netcdf4", mask_and_scale=decodes)
        for x, y in (data[["x"]], data.y), (data[["y"]], data.x):
            assert ELMRegressor(2).fit(x, y).n_samples_seen_ == np.isfinite(expected).sum()


@pytest.mark.parametrize("suffix", ["h5", "zarr"])
def test_plain_arrays_are_unpacked_and_masked(suffix, tmp_path):
    path, stored = tmp_path / f"data.{suffix}", STORED.astype("i2")
    attrs = PACKED | {"_FillValue": 5, "valid_range": [0, 50]}
    if suffix == "h5":
        with h5py.File(path, "w") as file:
            file["x"], file["group/y"] = stored, stored
            file["group/y"].attrs.update(attrs)
    else:
        group = zarr.create_group(path)
        group.create_array("x", data=stored)
        group.create_array("y", data=stored, attributes=attrs)
    X, y = read(path, "group/y" if suffix == "h5" else "y")
    valid = (stored >= 0) & (stored <= 50) & (stored != 5)
    np.testing.assert_allclose(y, np.where(valid, 280 + stored / 2, np.nan))
    assert ELMRegressor(2).fit(X, y).n_samples_seen_ == valid.sum()


def test_a_range_is_not_applied_to_values_computed_from_the_file_s(tmp_path):
    write_netcdf(path := tmp_path / "data.nc", "f4", {"valid_range": np.array([-20, 80], "f4")})
    data = xr.load_dataset(path)
    assert ELMRegressor(2).fit(data[["x"]], data.y + 273).n_samples_seen_ == 90


def test_the_months_of_a_climatology_in_year_0(tmp_path):
    time = "time", 366 + 730.485 * np.arange(12), {"units": "hour since 0000-01-01 00:00:00"}
    xr.Dataset({"y": ("time", np.arange(12.0))}, {"time": time}).to_netcdf(tmp_path / "data.nc")
    months = read(tmp_path / "data.nc", "y", folds="time.month")[3]
    assert months.values.tolist() == [*range(1, 13)]
