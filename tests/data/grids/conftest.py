import numpy as np
import pytest
import xarray as xr


@pytest.fixture
def climate_year():
    """Makes twelve packed months with bounds and a land mask, as model archives hold them."""

    def make(year, calendar="standard"):
        random = np.random.default_rng(year)
        edges = xr.date_range(f"{year}", periods=13, freq="MS", calendar=calendar)
        lat, lon = np.array([-70.0, -30, 0, 20, 60]), np.arange(0.0, 360, 45)
        lat_edges = np.array([-90.0, -50, -10, 10, 30, 90])
        data = xr.Dataset(
            coords={
                "time": ("time", edges[:-1], {"bounds": "time_bnds"}),
                "lat": ("lat", lat, {"units": "degrees_north", "bounds": "lat_bnds"}),
                "lon": ("lon", lon, {"units": "degrees_east"}),
            }
        )
        data["time_bnds"] = ("time", "bnds"), np.stack([edges[:-1], edges[1:]], 1)
        data["lat_bnds"] = ("lat", "bnds"), np.stack([lat_edges[:-1], lat_edges[1:]], 1)
        data["wind"] = ("time", "lat", "lon"), random.normal(7, 2, (12, 5, 8)), {"units": "m s-1"}
        season = np.cos(2 * np.pi * (data.time.dt.month - 1) / 12)
        tos = -0.3 * data.wind + 285 + 3 * season + np.sin(np.deg2rad(data.lon))
        data["tos"] = tos.where(data.lat + data.lon / 5 < 80)
        data.tos.attrs = {"units": "K", "standard_name": "sea_surface_temperature"}
        packing = {"scale_factor": 0.001, "add_offset": 280.0 + year % 3, "_FillValue": -32768}
        data.tos.encoding = {"dtype": "int16", **packing}
        data.time.encoding = {"units": f"days since {year}-01-01", "dtype": "float64"}
        return data

    return make
