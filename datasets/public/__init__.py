"""Download and prepare the public tables that the benchmarks read with --data.

    python -m datasets.public tables/
    python -m datasets.public tables/ adult letter

Each table has its own terms, so look at its source before you pass it on. Downloads are kept in
tables/downloads. If an address has moved, put its file there under the same name and run again.
"""
