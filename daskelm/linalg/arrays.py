"""Names for the kinds of array and arithmetic that the package passes around."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]
type Mask = NDArray[np.bool_]
type HostArray = NDArray[Any]
type DeviceArray = Any  # an array of a backend's namespace

type Precision = Literal["int8", "float32", "float64"]
PRECISIONS: tuple[Precision, ...] = ("int8", "float32", "float64")  # fastest first

# int8 rounds an activation to the levels 0..180, centred on 90. x86 without VNNI adds pairs of
# u8 x s8 products in 16 bits, and 2 * 180 * 90 is the largest such pair that cannot saturate.
TARGET_RUN = 2048  # more targets are taken in runs, so that no temporary grows with them
MID_LEVEL = 90
# The longest run of rows whose level products cannot overflow int32.
MAX_LEVEL_ROWS = (2**31 - 1) // (2 * MID_LEVEL * MID_LEVEL)


def spans(stop: int, width: int, start: int = 0) -> list[slice]:
    """Cut start..stop into consecutive slices of at most `width`."""
    return [slice(low, min(low + width, stop)) for low in range(start, stop, width)]


def hidden_dtype(precision: Precision) -> np.dtype[np.generic]:
    """The type in which an arithmetic holds H."""
    return np.dtype("uint8" if precision == "int8" else precision)
