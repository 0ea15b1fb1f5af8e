"""What would keep a fit from using many cores: the GIL, and the work outside the passes.

It samples fits in another process with py-spy, which needs the right to trace it.
"""

import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

from benchmarks.timing import header, row, run_sections, scratch

SECONDS, RATE = 15, 400
PASSES = {"scan": "Scan.run", "summarise": "Summarise.run"}
FITS = """
import dask
from daskelm import ELMRegressor
from datasets import synthetic

dask.config.set(num_workers=1)
x, y = synthetic.generate({rows}, 40)
model = ELMRegressor({nodes}, init="{init}").fit(x[:50_000], y[:50_000])
print(flush=True)
while True:
    model.fit(x, y)
"""


@contextmanager
def _fitting(**settings):
    """The id of a process that fits again and again on one thread, and has started up."""
    command = [sys.executable, "-c", FITS.format(**settings)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield process.pid
        finally:
            process.kill()


def _sample(process_id):
    """Samples by stage: of a running thread, and of the thread that holds the GIL."""
    with scratch() as folder:
        record = ["py-spy", "record", "--nonblocking", "--format", "raw", "--pid", str(process_id)]
        record += ["--duration", str(SECONDS), "--rate", str(RATE)]
        samplers = [
            subprocess.Popen([*record, "--output", folder / name, *more], stdout=subprocess.DEVNULL)
            for name, more in {"all": ["--idle"], "gil": ["--gil"]}.items()
        ]
        for sampler in samplers:
            sampler.wait()
        return _by_stage(folder / "all"), _by_stage(folder / "gil")


def _by_stage(path):
    counts = Counter()
    for line in path.read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        counts.update({name: int(count) for name, frame in PASSES.items() if frame in stack})
        counts["fit"] += int(count) * ("ELM.fit" in stack)
    return counts


def shares(options):
    """Of one thread's time on 40 inputs: the GIL's in each pass, and all else's in the fit"""
    header("init", "nodes", "rows", *(f"GIL in {name}" for name in PASSES), "outside the passes")
    for init, nodes, rows in [
        ("random", 1024, 1_000_000),
        ("random", 4096, 200_000),
        ("auto", None, 300_000),
        ("auto", None, 3_000_000),
    ]:
        with _fitting(init=init, nodes=nodes, rows=rows) as process_id:
            spent, held = _sample(process_id)
        serial = 1 - sum(spent[name] for name in PASSES) / spent["fit"]
        gil = (f"{held[name] / spent[name]:.1%}" for name in PASSES)
        row(init, nodes or "default", rows, *gil, f"{serial:.0%}")


if __name__ == "__main__":
    run_sections(__doc__, [shares])
