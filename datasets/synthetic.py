"""Generate regression data of any size as a Zarr group with arrays X and y.

    python -m datasets.synthetic data.zarr --rows 10000000 --features 90

The inputs are correlated and on different scales. The targets come from a small random network,
plus Gaussian noise. Every seed gives other rows of the same problem.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import zarr

NOISE = 0.2
CHUNK_BYTES = 8 * 2**20


def generate(n_rows, n_features=90, n_targets=1, seed=0):
    """X in float32, and y, which is one-dimensional for one target."""
    problem, rows = np.random.default_rng(n_features), np.random.default_rng(seed)
    shape = (n_features, n_features)
    mixing = np.eye(n_features) + problem.normal(0, 0.5 / np.sqrt(n_features), shape)
    mixing *= problem.uniform(0.5, 5, n_features)
    teacher = problem.normal(0, 1.5 / np.sqrt(n_features), (n_features, 16))
    readout = problem.normal(0, 0.25, (16, n_targets))
    latent = rows.standard_normal((n_rows, n_features), np.float32)
    y = np.tanh(latent @ teacher.astype(np.float32) + 0.5) @ readout.astype(np.float32)
    y += NOISE * rows.standard_normal(y.shape, np.float32)
    return latent @ mixing.astype(np.float32) + 1, y[:, 0] if n_targets == 1 else y


def create(path, n_rows, n_features, n_targets, compress=False):
    """An empty group, in chunks of a few MiB."""
    height = max(1, min(n_rows, CHUNK_BYTES // (4 * n_features)))
    group = zarr.create_group(path)
    for name, width in {"X": (n_features,), "y": (n_targets,) * (n_targets > 1)}.items():
        group.create_array(
            name,
            shape=(n_rows, *width),
            chunks=(height, *width),
            dtype="float32",
            compressors="auto" if compress else None,
        )
    return group


def write(path, n_rows, n_features=90, n_targets=1, seed=0, compress=False):
    group = create(path, n_rows, n_features, n_targets, compress)
    height = group["X"].chunks[0]

    def fill(start):
        rows = slice(start, min(start + height, n_rows))
        x, y = generate(rows.stop - start, n_features, n_targets, [seed, start])
        group["X"][rows], group["y"][rows] = x, y

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fill, range(0, n_rows, height)))
    return group


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--features", type=int, default=90)
    parser.add_argument("--targets", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--compress", action="store_true")
    write(*vars(parser.parse_args()).values())
