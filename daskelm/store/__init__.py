"""The on-disk format: immutable Zarr arrays, and numbered commits that name the current ones."""
