"""The columns and rows that some tables need worked out."""

import pandas as pd

HOUR_PARTS = ["year", "month", "day", "hour"]
ARRIVAL_PARTS = ["arrival_date_year", "arrival_date_month", "arrival_date_day_of_month"]
RUNS = [f"Run{number} (ms)" for number in (1, 2, 3, 4)]
_TERRAIN = """
    Elevation Aspect Slope Horizontal_Distance_To_Hydrology Vertical_Distance_To_Hydrology
    Horizontal_Distance_To_Roadways Hillshade_9am Hillshade_Noon Hillshade_3pm
    Horizontal_Distance_To_Fire_Points
"""
_WILDERNESS = {0: "Rawah", 1: "Neota", 2: "Comanche Peak", 3: "Cache la Poudre"}
_ATTACKS = {
    "normal": "normal",
    "dos": "back land neptune pod smurf teardrop",
    "probe": "ipsweep nmap portsweep satan",
    "r2l": "ftp_write guess_passwd imap multihop phf spy warezclient warezmaster",
    "u2r": "buffer_overflow loadmodule perl rootkit",
}
_TRIP = """
    VendorID lpep_pickup_datetime RatecodeID PULocationID DOLocationID passenger_count trip_distance
    trip_type duration_min
"""


def income(rows):
    """The labels in Adult's test file end with a full stop."""
    return rows.assign(income=rows["income"].str.rstrip("."))


def hours(rows):
    return _with_first(rows, time=pd.to_datetime(rows[HOUR_PARTS]))


def arrivals(rows):
    year, month, day = (rows[name].astype(str) for name in ARRIVAL_PARTS)
    return _with_first(rows, arrival_date=pd.to_datetime(year + month + day, format="%Y%B%d"))


def sales(rows):
    """The dates are midnights in a time zone that the file does not name."""
    return rows.assign(date=rows["date"].dt.round("D"))


def cover(rows):
    """The 44 indicators become two categories."""
    wilderness, soil = (
        pd.Series(rows.iloc[:, columns].to_numpy(int).argmax(axis=1), rows.index)
        for columns in (slice(10, 14), slice(14, 54))
    )
    return (rows.iloc[:, :10].set_axis(_TERRAIN.split(), axis=1)).assign(
        Wilderness_Area=wilderness.map(_WILDERNESS), Soil_Type=soil + 1, Cover_Type=rows.iloc[:, 54]
    )


def attacks(rows):
    """The 23 labels become the contest's five."""
    kinds = {f"{label}.": kind for kind, labels in _ATTACKS.items() for label in labels.split()}
    return rows.assign(attack_type=rows["labels"].map(kinds))


def fuel(rows):
    """OpenML leaves quotation marks around this column's text."""
    return rows.assign(VehGas=rows["VehGas"].str.strip("'"))


def mean_run(rows):
    return rows.assign(mean_run_ms=rows[RUNS].mean(axis=1))


def skin(rows):
    return rows.assign(skin=rows["skin"].map({1: "skin", 2: "nonskin"}))


def weather(rows):
    """Its maker keeps adding days, so those after the measured copy's last are left out."""
    return rows[rows["Date"] <= "2026-01-30"]


def read_trips(path):
    """Trips of 1 to 60 minutes that start in the file's month. Fares would give the target away."""
    rows = pd.read_parquet(path)
    start = rows["lpep_pickup_datetime"]
    rows["duration_min"] = (rows["lpep_dropoff_datetime"] - start).dt.total_seconds() / 60
    in_month = start.dt.to_period("M") == path.stem.rpartition("_")[2]
    return rows.loc[in_month & rows["duration_min"].between(1, 60), _TRIP.split()]


def _with_first(rows, **columns):
    return rows.assign(**columns)[[*columns, *rows]]
