"""Turn YearPredictionMSD into train.zarr and test.zarr, each with arrays X and y.

    python -m datasets.year_prediction YearPredictionMSD.txt songs/

Download the file from the UCI Machine Learning Repository first. It is by T. Bertin-Mahieux,
D. Ellis, B. Whitman and P. Lamere (2011): a song's year, then 90 timbre features. The first
463,715 rows are the training set, so that no artist is in both.
"""

import argparse
from pathlib import Path

from datasets.numeric_csv import convert

CREDIT = "YearPredictionMSD, by T. Bertin-Mahieux, D. Ellis, B. Whitman and P. Lamere; UCI"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--header", action="store_true", help="the file has a header row")
    parser.add_argument("--year-last", action="store_true", help="the year is the last column")
    options = parser.parse_args()
    splits = {options.output / "train.zarr": 463_715, options.output / "test.zarr": None}
    convert(options.source, splits, CREDIT, 90, not options.year_last, options.header)
