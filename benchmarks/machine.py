"""Describe the CPU, the libraries and the BLAS kernels that a benchmark runs on."""

import os
import platform
import subprocess
import sys
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path

from threadpoolctl import threadpool_info

LIBRARIES = [
    *("numpy", "scipy", "onnxruntime", "dask", "zarr", "pandas", "scikit-learn"),
    *("lightgbm", "xgboost", "hpelm", "reservoirpy"),
]
# The int8 product's speed turns on these, as Linux names them.
INSTRUCTIONS = ["avx2", "avx512f", "avx_vnni", "avx512_vnni", "amx_int8", "asimddp", "i8mm"]


def describe():
    """A Markdown list. It names the variables that override a BLAS's own choices, too."""
    lines = {
        "CPU": f"{_processor()}, {os.process_cpu_count()} threads available",
        "Software": ", ".join(
            [f"{platform.system()}, Python {platform.python_version()}", *_versions()]
        ),
        "BLAS": "; ".join(_blas_libraries()) or "none that threadpoolctl can see",
        "Environment": " ".join(
            f"{name}={value}"
            for name, value in sorted(os.environ.items())
            if name.startswith(("OPENBLAS_", "MKL_", "OMP_"))
        ),
    }
    return "\n".join(f"- {name}: {text}" for name, text in lines.items() if text)


def _processor():
    if sys.platform == "darwin":
        command = ["sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.check_output(command, text=True).strip()
    if sys.platform != "linux":
        return platform.processor()
    pairs = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    fields = {name.strip(): value.strip() for name, _, value in pairs}
    flags = fields.get("flags", fields.get("Features", "")).split()
    present = ", ".join(name for name in INSTRUCTIONS if name in flags)
    return fields.get("model name", platform.machine()) + (f" ({present})" if present else "")


def _versions():
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            yield f"{name} {metadata.version(name)}"


def _blas_libraries():
    import_module("scipy.linalg")  # NumPy's and SciPy's wheels each load a BLAS of their own.
    for library in threadpool_info():
        if library["user_api"] == "blas":
            yield (
                f"{library['internal_api']} {library['version']} in "
                f"{Path(library['filepath']).parent.name}, "
                f"{library.get('architecture', 'unknown')} kernel, {library['num_threads']} threads"
            )


if __name__ == "__main__":
    print(describe())
