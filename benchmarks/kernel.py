"""The kernel's rate on one core, as a share of the fastest plain product in its arithmetic."""

from functools import partial

import numpy as np

from benchmarks.timing import header, race, row, run_sections
from daskelm import ELMRegressor
from daskelm.linalg.arrays import PRECISIONS
from daskelm.linalg.backends.cpu import CPU
from daskelm.linalg.kernel import Examples, Kernel, KernelPlan
from daskelm.linalg.threads import one_blas_thread
from datasets import synthetic

SHAPES = [(2048, 2048, 2048), (4096, 1024, 128), (2048, 4096, 256), (1024, 512, 1024)]


def _products(precision):
    """Plain products by their operations, from both libraries that could do them."""
    for height, depth, width in SHAPES:
        a, b = (np.ones((n, depth), precision.replace("int", "uint")) for n in (height, width))
        ways = [CPU.level_product] if precision == "int8" else [CPU.product, np.inner]
        for way in ways:
            yield partial(way, a, b), 2 * height * depth * width


def share(_):
    """Gop/s, counting only the projection and one triangle of HᵀH as useful"""
    header("nodes", "arithmetic", "kernel", "peak", "share")
    for n_nodes, n_rows in [(1024, 131_072), (4096, 32_768)]:
        x, y = synthetic.generate(n_rows)
        layer = ELMRegressor(n_nodes, init="random", alpha=1).fit(x[:4096], y[:4096])._model.layer
        layer = layer.for_learned_rows()
        for precision in PRECISIONS:
            kernel = Kernel(KernelPlan(layer, precision, CPU, 1))
            ours = partial(kernel.add, Examples(x, y[:, None]))
            work = dict(_products(precision)) | {ours: n_rows * n_nodes * (n_nodes + 1 + 2 * 91)}
            with one_blas_thread():
                results = race({action: action for action in work})
            rates = {action: work[action] / taken / 1e9 for action, (taken, _) in results.items()}
            rate, peak = rates.pop(ours), max(rates.values())
            row(n_nodes, precision, rate, peak, f"{rate / peak:.0%}")


if __name__ == "__main__":
    run_sections(__doc__, [share])
