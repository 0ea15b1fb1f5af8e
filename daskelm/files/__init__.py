"""Files as lazy Dask and xarray objects, and predictions as files."""
