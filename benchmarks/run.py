"""Run benchmarks and print a Markdown table: ``python benchmarks/run.py [--quick] [NAME ...]``.

ACTDECODE_DATA must name the folder of real data. Keep the machine otherwise idle.
"""

import argparse
import compileall
import importlib
import multiprocessing
from pathlib import Path

from harness import Cost, Row, duration

TIMED = (
    "decoding",
    "released",
    "verdicts",
    "commands",
    "workflow",
    "readers",
    "mlp",
    "glm",
    "searchlight",
    "explaining",
    "video",
    "scale",
    "films",
)
CHECKS = ("finetune", "resilience", "recovery", "ablation", "random_labels")


def line(row: Row) -> str:
    def cost(measured: Cost | None) -> str:
        return f"{duration(measured.seconds)}, {measured.gigabytes:.1f} GB" if measured else ""

    ratio = f"{row.theirs.seconds / row.ours.seconds:.1f}x" if row.theirs else ""
    return f"| {row.work} | {cost(row.ours)} | {row.peer} | {cost(row.theirs)} | {ratio} | {row.note} |"


def show(name: str, quick: bool) -> None:
    for row in importlib.import_module(name).rows(quick):
        print(line(row), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=TIMED, help=f"by default {TIMED}; also {CHECKS}")
    parser.add_argument("--quick", action="store_true", help="small inputs")
    options = parser.parse_args()
    compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)  # as an installation does
    print("| Work | Ours | Peer | Theirs | Ratio | Note |\n|---|---|---|---|---|---|", flush=True)
    failed = False
    for name in options.names:  # a process each, so that one's memory is not counted in the next one's peak
        process = multiprocessing.get_context("spawn").Process(target=show, args=(name, options.quick))
        process.start()
        process.join()
        failed |= bool(process.exitcode)
    raise SystemExit(failed)
