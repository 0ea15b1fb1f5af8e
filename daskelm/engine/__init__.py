"""Passes over the rows, as Dask graphs within a memory plan. Only this layer knows about tasks."""
