"""Scripts that prepare data as Zarr groups. They are not installed."""
