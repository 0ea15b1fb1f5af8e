"""SciPy's BLAS and LAPACK, called without the GIL and in place on parts of a matrix.

SciPy's own wrappers hold the GIL, which stalls other tasks, and copy any slice that they are given.
This is only for the cubic steps, where that matters.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def call(name: str, *arguments: Any) -> int:
    """Call a routine, and return LAPACK's `info`.

    A matrix must be float64 with contiguous columns. Its leading dimension is passed after it.
    """
    pointers: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            if argument.dtype != np.float64 or (len(argument) > 1 and argument.strides[0] != 8):
                raise ValueError(f"{name} needs float64 arrays with contiguous columns.")
            pointers.append(ctypes.c_void_p(argument.ctypes.data))
            if argument.ndim == 2:
                stride = argument.strides[1] // 8 if argument.shape[1] > 1 else 1
                pointers.append(ctypes.byref(ctypes.c_int(max(stride, len(argument)))))
        elif isinstance(argument, str):
            pointers.append(argument.encode())
        else:
            kind = ctypes.c_double if isinstance(argument, float) else ctypes.c_int
            pointers.append(ctypes.byref(kind(argument)))
    info = ctypes.c_int(0)
    routine, reports = _routine(name)
    routine(*pointers, *[ctypes.byref(info)] * reports)
    if info.value < 0:
        raise ValueError(f"{name} refused its argument {-info.value}.")
    return info.value


@cache
def _routine(name: str) -> tuple[Any, bool]:
    in_lapack = name in cython_lapack.__pyx_capi__
    capsule = (cython_lapack if in_lapack else cython_blas).__pyx_capi__[name]
    return ctypes.CFUNCTYPE(None)(_capsule_pointer(capsule, _capsule_name(capsule))), in_lapack
