"""Turn Fashion-MNIST into train.zarr and test.zarr, each with arrays `image` and `label`.

    apt-get install dataset-fashion-mnist
    python -m datasets.fashion_mnist fashion/

The data is by Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando), under the MIT licence:
60,000 training and 10,000 test images of 28 x 28 grey levels, in ten classes.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import zarr

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
CREDIT = "Fashion-MNIST, by H. Xiao, K. Rasul and R. Vollgraf (Zalando); MIT licence"


def load(split, folder=DEBIAN_FOLDER):
    """Images, as rows of 784 bytes, and labels of "train" or "test"."""
    prefix = {"train": "train", "test": "t10k"}[split]
    images = _read_idx(folder / f"{prefix}-images-idx3-ubyte.gz")
    return images.reshape(len(images), -1), _read_idx(folder / f"{prefix}-labels-idx1-ubyte.gz")


def write(output, folder=DEBIAN_FOLDER):
    for split in ("train", "test"):
        group = zarr.create_group(output / f"{split}.zarr", attributes={"source": CREDIT})
        for name, values in zip(("image", "label"), load(split, folder), strict=True):
            group.create_array(name, data=values, chunks=(10_000, *values.shape[1:]))


def _read_idx(path):
    content = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", type=Path)
    parser.add_argument("--source", type=Path, default=DEBIAN_FOLDER, help="the four IDX files")
    write(*vars(parser.parse_args()).values())
