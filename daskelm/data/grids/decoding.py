"""From stored numbers to values. xarray unpacks them, and leaves two kinds of mask to us."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from xarray.coding.common import lazy_elemwise_func, unpack_for_decoding

from daskelm.data.grids.conventions import attribute, bounds_name
from daskelm.linalg.arrays import HostArray

FILLS = "_FillValue", "missing_value"
RANGES = "valid_range", "valid_min", "valid_max"
PACKING = "scale_factor", "add_offset", "_Unsigned"
_MASKED = "daskelm_masked"
# What the NetCDF library writes for a masked cell where a variable names no fill. Bytes have none.
_DEFAULT_FILLS = {"i2": -32767, "u2": 65535, "i4": -2147483647, "u4": 4294967295}
_DEFAULT_FILLS |= {"i8": -9223372036854775806, "u8": 18446744073709551614}
_FLOAT_FILL = 9.969209968386869e36


def decoded(open_dataset: Callable[..., xr.Dataset]) -> xr.Dataset:
    """Times in units that no calendar has, as those of a climatology in year 0, stay numbers."""
    try:
        return open_dataset(decode_timedelta=False)
    except ValueError:
        raw = open_dataset(decode_timedelta=False, decode_times=False)
    odd = {name for name, variable in raw.variables.items() if not _has_dates(variable)}
    odd |= {bounds_name(raw[name]) for name in odd}
    times = {str(name): name not in odd for name in raw.variables}
    return open_dataset(decode_timedelta=False, decode_times=times)


def masked(variable: xr.Variable[Any, Any], marks: Sequence[float] = ()) -> xr.Variable[Any, Any]:
    """With NaN for the default fill, for values outside the valid range and for `marks`."""
    if variable.dtype.kind not in "iuf" or (_MASKED in variable.encoding and not marks):
        return variable
    if not {*FILLS, *PACKING}.isdisjoint(variable.attrs):
        plain = variable.to_base_variable()
        plain.encoding = {k: v for k, v in plain.encoding.items() if k not in plain.attrs}
        variable = xr.conventions.decode_cf_variable(
            "values", plain, decode_times=False, decode_timedelta=False
        )
    dims, data, attrs, encoding = unpack_for_decoding(variable)
    mask = replace(_Mask.of(variable), marks=tuple(marks))
    if variable.dtype.kind != "f" and mask == _Mask():
        return variable
    dtype = np.result_type(variable.dtype, np.float32)
    attrs = {name: value for name, value in attrs.items() if name not in RANGES}
    encoding = encoding | {_MASKED: True}
    # An array in memory stays one, which Dask can send to a cluster in slices.
    values = mask(data) if type(data) is np.ndarray else lazy_elemwise_func(data, mask, dtype)
    return xr.Variable(dims, values, attrs, encoding)


@dataclass(frozen=True)
class _Mask:
    low: float = -np.inf
    high: float = np.inf
    fill: tuple[float, float] | None = None  # a default fill, once unpacked, lies between these
    marks: tuple[float, ...] = ()

    @classmethod
    def of(cls, variable: xr.Variable[Any, Any]) -> _Mask:
        attrs, encoding = variable.attrs, variable.encoding
        # Arithmetic keeps attributes but drops the encoding: kelvins may have become degrees.
        if "dtype" not in encoding:
            return cls()
        stored = np.dtype(encoding["dtype"])
        scale, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
        margin = 0.5 if stored.kind in "iu" else 0

        def unpacked(low: Any, high: Any) -> tuple[float, float]:
            ends = (
                np.array([low - margin, high + margin]) * np.ravel(scale)[0] + np.ravel(offset)[0]
            )
            return float(ends.min()), float(ends.max())

        given = [*np.ravel(attrs.get("valid_range", []))[:2]] or [
            np.ravel(attrs[name])[0] if name in attrs else None for name in RANGES[1:]
        ]
        limits = [end for end in given if isinstance(end, np.number)]
        if str(encoding.get("_Unsigned")).lower() == "true":
            given = [e.astype(f"u{stored.itemsize}") if _is_signed(e) else e for e in given]
        low, high = (
            float(end) if isinstance(end, np.number) else unlimited
            for end, unlimited in zip([*given, None], (-np.inf, np.inf), strict=False)
        )
        # The range is in stored units, but some archives give one of floats in unpacked units.
        if not (stored.kind in "iu" and any(end.dtype.kind == "f" for end in limits)):
            low, high = unpacked(low, high)
        fill = None if "_FillValue" in encoding else _DEFAULT_FILLS.get(stored.str[1:])
        return cls(low, high, None if fill is None else unpacked(fill, fill))

    def __call__(self, values: HostArray) -> HostArray:
        values = np.asarray(values)
        floats = values.astype(np.result_type(values.dtype, np.float32), copy=False)
        invalid = floats == _FLOAT_FILL
        if (self.low, self.high) != (-np.inf, np.inf):
            invalid |= (floats < self.low) | (floats > self.high)
        if self.marks:
            invalid |= np.isin(floats, np.array(self.marks, floats.dtype))
        if self.fill:
            invalid |= (floats >= self.fill[0]) & (floats <= self.fill[1])
        return np.where(invalid, np.nan, floats) if invalid.any() else floats


def _is_signed(value: Any) -> bool:
    return isinstance(value, np.signedinteger)


def _has_dates(variable: xr.Variable[Any, Any]) -> bool:
    """False only for units of time that no calendar can decode."""
    if " since " not in attribute(variable, "units"):
        return True
    try:
        xr.coders.CFDatetimeCoder().decode(variable)
    except ValueError:
        return False
    return True
