"""Turn the Twitter regression table of Buzz in social media into Zarr, with arrays X and y.

    python -m datasets.buzz Twitter.data buzz.zarr

Download the file from the UCI Machine Learning Repository first. It is by F. Kawala,
A. Douzal-Chouakria, E. Gaussier and E. Dimert (2013): 583,250 rows of 77 features and a target.
"""

import argparse
from pathlib import Path

from datasets.numeric_csv import convert

CREDIT = "Buzz in social media, by F. Kawala, A. Douzal-Chouakria, E. Gaussier and E. Dimert; UCI"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    convert(options.source, {options.output: None}, CREDIT, 77, target_first=False)
