"""Copy a CSV file of numbers into Zarr groups with arrays X and y, a chunk at a time."""

import pandas as pd
import zarr

CHUNK_ROWS = 20_000


def convert(source, splits, credit, n_features, target_first, header=False):
    """`splits` maps each output path to its number of rows, or to None for all that remain."""
    with pd.read_csv(
        source, header=0 if header else None, dtype="float64", iterator=True
    ) as reader:
        for path, n_rows in splits.items():
            arrays = None
            for chunk in _chunks(reader, n_rows):
                if chunk.shape[1] != n_features + 1:
                    raise SystemExit(
                        f"{source} has {chunk.shape[1]} columns, not {n_features + 1}."
                    )
                x, y = arrays = arrays or _create(path, credit, n_features)
                x.append(chunk[:, 1:] if target_first else chunk[:, :-1])
                y.append(chunk[:, 0 if target_first else -1])


def _chunks(reader, n_rows):
    remaining = float("inf") if n_rows is None else n_rows
    while remaining:
        try:
            chunk = reader.get_chunk(min(CHUNK_ROWS, remaining))
        except StopIteration:
            return
        remaining -= len(chunk)
        yield chunk.to_numpy()


def _create(path, credit, n_features):
    group = zarr.create_group(path, attributes={"source": credit})
    return [
        group.create_array(name, shape=(0, *width), chunks=(CHUNK_ROWS, *width), dtype="float64")
        for name, width in {"X": (n_features,), "y": ()}.items()
    ]
