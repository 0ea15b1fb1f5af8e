"""The 23 public tables on which the default fit is compared with gradient boosting.

They are read from one folder, as NAME.parquet or NAME.csv.gz, with the target last.
"""

import pandas as pd

MOST_ROWS = 250_000
REGRESSION = [
    *("beijing_multisite", "beijing_pm25", "california_housing", "census_house8l", "flights-3m"),
    *("fremtpl2", "king_county", "nyc_green_taxi", "sgemm"),
]
CLASSIFICATION = [
    *("adult", "bank_marketing", "connect4", "covertype_50k", "credit_default", "diabetes130"),
    *("electricity", "hotel_bookings", "kdd99", "letter", "poker_100k", "shuttle", "skin"),
    "weather_aus",
]
NAMES = sorted(REGRESSION + CLASSIFICATION)
# No setting was chosen with these in sight.
UNSEEN = ["bank_marketing", "census_house8l", "covertype_50k", "nyc_green_taxi", "weather_aus"]
IN_TIME_ORDER = [
    *("bank_marketing", "beijing_multisite", "beijing_pm25", "electricity", "flights-3m"),
    *("hotel_bookings", "king_county", "nyc_green_taxi", "weather_aus"),
]
# A handful of test rows decide these, so their errors are means over five splits.
NEARLY_SEPARABLE = ["kdd99", "shuttle", "skin"]


def read(folder, name):
    """Inputs, with text as categories, and the target."""
    path = folder / f"{name}.parquet"
    table = pd.read_parquet(path) if path.exists() else pd.read_csv(folder / f"{name}.csv.gz")
    target = "delay" if name == "flights-3m" else table.columns[-1]
    x = table.drop(columns=target)
    text = x.select_dtypes(exclude=["number", "datetime", "bool"]).columns
    y = table[target].astype(float) if name in REGRESSION else table[target].factorize(sort=True)[0]
    return x.astype(dict.fromkeys(text, "category")), pd.Series(y, name=target)


def split(x, y, seed=0, most_rows=MOST_ROWS, by_time=False):
    """(X, y) to train on and to test on, 80:20. By time, the test rows are the last ones."""
    rows = y.sample(min(len(y), most_rows), random_state=seed).index
    rows = rows.sort_values() if by_time else rows
    cut = len(rows) * 4 // 5
    return [(x.loc[part], y.loc[part]) for part in (rows[:cut], rows[cut:])]


def with_date_parts(x):
    """For the boosters, which take no dates: the time, hour, weekday and day of the year."""
    for name in x.select_dtypes("datetime"):
        date = x[name].dt
        parts = {"hour": date.hour, "weekday": date.day_of_week, "day": date.day_of_year}
        x = x.assign(**{f"{name}_{part}": values for part, values in parts.items()})
        x[name] = (x[name] - pd.Timestamp(0)).dt.total_seconds()
    return x
