import argparse
import sys
from pathlib import Path

from datasets import public
from datasets.public.catalogue import TABLES
from datasets.public.table import write_all

parser = argparse.ArgumentParser(
    description=public.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
)
parser.add_argument("folder", type=Path)
parser.add_argument("names", nargs="*", choices=TABLES, metavar="NAME", help=", ".join(TABLES))
options = parser.parse_args()
if failed := write_all([TABLES[name] for name in options.names or TABLES], options.folder):
    sys.exit(f"These tables were not written: {', '.join(failed)}.")
