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


def share(options):
    """Gop/s, counting only the projection and one triangle of HᵀH as useful"""
    # The ceiling is the share if both ran at their peaks and all else were free. It is below
    # 100% in int8, whose projection is in float32.
    header("nodes", "arithmetic", "kernel", "peak", "share", "ceiling")
    for n_nodes in options.nodes:
        n_rows = 2**27 // n_nodes
        x, y = synthetic.generate(n_rows)
        layer = ELMRegressor(n_nodes, init="random", alpha=1).fit(x[:4096], y[:4096])._model.layer
        layer, measured = layer.for_learned_rows(), {}
        triangle, projection = n_nodes + 1, 2 * 91
        for precision in PRECISIONS:
            kernel = Kernel(KernelPlan(layer, precision, CPU, 1))
            ours = partial(kernel.add, Examples(x, y[:, None]))
            work = dict(_products(precision)) | {ours: n_rows * n_nodes * (triangle + projection)}
            with one_blas_thread():
                results = race({action: action for action in work})
            rates = {action: work[action] / taken / 1e9 for action, (taken, _) in results.items()}
            measured[precision] = rates.pop(ours), max(rates.values())
        for precision, (rate, peak) in measured.items():
            slowdown = peak / measured["float32"][1] if precision == "int8" else 1
            ceiling = (triangle + projection) / (triangle + projection * slowdown)
            row(n_nodes, precision, rate, peak, f"{rate / peak:.0%}", f"{ceiling:.0%}")


def _options(parser):
    parser.add_argument("--nodes", type=int, nargs="+", default=[1024, 4096])


if __name__ == "__main__":
    run_sections(__doc__, [share], _options)
