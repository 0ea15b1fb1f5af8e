"""Time contenders in turn, and print the results as Markdown tables."""

import argparse
import gc
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import machine


def seconds(action, prepare=None):
    """The time of one call, and its result. `prepare` is not timed, and gives the argument."""
    arguments = (prepare(),) if prepare else ()
    gc.collect()
    start = time.perf_counter()
    result = action(*arguments)
    return time.perf_counter() - start, result


def race(contenders, rounds=3):
    """Each contender's best (seconds, result). Taking turns spreads the machine's noise evenly.

    A contender is an action, or (action, prepare).
    """
    best = {}
    for _ in range(rounds):
        for name, contender in contenders.items():
            taken, result = (
                seconds(*contender) if isinstance(contender, tuple) else seconds(contender)
            )
            best[name] = min(taken, best.get(name, (np.inf,))[0]), result
    return best


def measured(command):
    """A command's seconds and peak MiB. A small parent starts it, since peaks are inherited."""
    parent = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    taken, peak = seconds(lambda: subprocess.check_output([sys.executable, "-c", parent, *command]))
    return taken, int(peak) // (2**20 if sys.platform == "darwin" else 2**10)


def rmse(predicted, true):
    return float(np.sqrt(np.mean((np.reshape(predicted, np.shape(true)) - true) ** 2)))


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(_format, cells)) + " |", flush=True)


def _format(cell):
    if isinstance(cell, float):
        return f"{cell:.4g}"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


@contextmanager
def scratch():
    with TemporaryDirectory(prefix="daskelm-") as folder:
        yield Path(folder)


def add_plot_option(parser, default):
    parser.add_argument("--plot", type=Path, default=default, help="where to save the figure")


def run_sections(description, sections, add_options=None):
    """Run the sections named on the command line, or all. Each gets the parsed options."""
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(by_name)}")
    if add_options:
        add_options(parser)
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in by_name]:
        parser.error(f"there is no section {unknown[0]!r}; choose from {', '.join(by_name)}")
    print(machine.describe(), flush=True)
    for name in options.sections or by_name:
        print(f"\n### {by_name[name].__doc__}")
        by_name[name](options)
