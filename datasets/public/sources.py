"""Where tables come from. A source takes the folder for downloads, and gives a DataFrame."""

import re
from fnmatch import fnmatch
from io import StringIO
from pathlib import PurePosixPath
from urllib.request import urlretrieve
from zipfile import ZipFile

import pandas as pd
from sklearn.datasets import fetch_kddcup99, fetch_openml

UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases"


def github(repository, commit, path):
    return f"https://raw.githubusercontent.com/{repository}/{commit}/{path}"


def files(*addresses, read=pd.read_csv, **options):
    """The rows of one file after those of another."""

    def source(downloads):
        parts = [read(_download(address, downloads), **options) for address in addresses]
        return pd.concat(parts, ignore_index=True)

    return source


def openml(data_id):
    return lambda downloads: fetch_openml(data_id=data_id, as_frame=True, data_home=downloads).frame


def kddcup99(downloads):
    """The 10% file, whose cells scikit-learn gives as Python objects, with text as bytes."""
    rows = fetch_kddcup99(as_frame=True, data_home=downloads).frame.infer_objects()
    text = rows.select_dtypes(exclude="number")
    return rows.assign(**{name: column.map(bytes.decode) for name, column in text.items()})


def read_arff(path):
    """SciPy's reader refuses rows that are parted by spaces, as two of these files' are."""
    head, body = re.split(r"^@data\s*$", path.read_text(), flags=re.MULTILINE)
    names = [
        name.strip("'") for name in re.findall(r"^@attribute\s+('.*?'|\S+)", head, re.MULTILINE)
    ]
    return pd.read_csv(StringIO(body.replace(",", " ")), sep=r"\s+", names=names, comment="%")


def read_zip(path, members, **options):
    """The CSV files whose names match the pattern `members`."""
    with ZipFile(path) as archive:
        names = sorted(name for name in archive.namelist() if fnmatch(name, members))
        return pd.concat([pd.read_csv(archive.open(name), **options) for name in names])


def read_r(path):
    """The one data frame in an R data file."""
    import rdata

    classes = {**rdata.conversion.DEFAULT_CLASS_MAP}
    classes["POSIXct"] = lambda seconds, _: pd.to_datetime(seconds, unit="s")
    (rows,) = rdata.read_rda(path, constructor_dict=classes, default_encoding="utf-8").values()
    # R's integers and logicals can have gaps. NumPy's types suit the benchmarks' peers better.
    plain = {str(name): pd.Series(column.to_numpy()) for name, column in rows.items()}
    return pd.DataFrame(plain)


def _download(address, downloads):
    path = downloads / PurePosixPath(address).name
    if not path.exists():
        draft = path.with_name(f"{path.name}.partial")
        try:
            urlretrieve(address, draft)
        except OSError as error:
            raise OSError(f"{address} could not be saved as {path} ({error})") from error
        draft.replace(path)
    return path
