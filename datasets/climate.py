"""Generated daily temperatures on a coarse and a fine grid, in yearly files as models write."""

from pathlib import Path

import numpy as np
import xarray as xr

NOISE = 0.3  # kelvins, which no model can explain
_MODES = 12


def write_archive(folder: Path, years: range, shape: tuple[int, int]) -> None:
    """`tas` every ten degrees, and `tos` at sea on a grid of that shape. Both have lat and lon."""
    for year in years:
        random = np.random.default_rng(year)
        weather = random.normal(size=(365, _MODES)).astype(np.float32)
        weather[:, 0] = 2 * np.cos(2 * np.pi * np.arange(365) / 365)
        coarse, fine = _grid(year, (18, 36)), _grid(year, shape)
        air, sea = _temperature(coarse, weather), _temperature(fine, weather)
        relief = np.outer(np.sin(fine.lat / 7), np.cos(np.deg2rad(9 * fine.lon))).astype(np.float32)
        sea += relief * (1 + np.tanh(weather[:, 1, None, None]))
        sea += NOISE * random.standard_normal(sea.shape, np.float32)
        sea[:, np.outer(np.sin(fine.lat / 25), np.cos(fine.lon / 35)) > 0.5] = np.nan
        variables = ("tas", coarse, air, "air"), ("tos", fine, sea, "sea_surface")
        for name, data, values, medium in variables:
            attrs = {"units": "K", "standard_name": f"{medium}_temperature"}
            data[name] = ("time", "lat", "lon"), values, attrs
            data[name].encoding = {"_FillValue": np.float32(1e20)}
            (folder / name).mkdir(parents=True, exist_ok=True)
            data.to_netcdf(folder / name / f"{name}_day_{year}.nc")


def _grid(year: int, shape: tuple[int, int]) -> xr.Dataset:
    edges = {
        "time": np.arange(366.0),
        "lat": np.linspace(-90, 90, shape[0] + 1),
        "lon": np.linspace(0, 360, shape[1] + 1),
    }
    attrs = {
        "time": {
            "standard_name": "time",
            "units": f"days since {year}-01-01",
            "calendar": "noleap",
        },
        "lat": {"standard_name": "latitude", "units": "degrees_north"},
        "lon": {"standard_name": "longitude", "units": "degrees_east"},
    }
    data = xr.Dataset(attrs={"Conventions": "CF-1.9"})
    for dim, ends in edges.items():
        bounds = np.column_stack([ends[:-1], ends[1:]])
        data.coords[dim] = dim, bounds.mean(axis=1), attrs[dim] | {"bounds": f"{dim}_bnds"}
        data[f"{dim}_bnds"] = (dim, "bnds"), bounds
    return data


def _temperature(grid: xr.Dataset, weather: np.ndarray) -> np.ndarray:
    lat, lon = np.deg2rad(grid.lat.values), np.deg2rad(grid.lon.values)
    waves = [np.outer(np.sin((1 + k % 4) * lat), np.cos(k // 2 * lon + k)) for k in range(_MODES)]
    mean = 273 + 28 * np.cos(lat)[:, None]
    return np.tensordot(weather, np.array(waves, np.float32), 1) + mean.astype(np.float32)
