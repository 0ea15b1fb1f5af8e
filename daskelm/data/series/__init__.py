"""Rows in the order of time: their lags, and what a series carries from run to run."""
