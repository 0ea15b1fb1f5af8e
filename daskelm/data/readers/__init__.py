"""Files as lazy Dask and xarray objects."""
