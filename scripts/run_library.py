"""Run the library's scenarios, then their controls, in a lab that is removed afterwards."""

from __future__ import annotations

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from gpulab.components.registry import COMPONENTS, in_order
from gpulab.scenario import loader


def chosen(allowed: list[str] | None, beyond: str | None) -> list[Path]:
    """Every scenario's folder or, given `allowed`, those that need no other component."""
    folders = []
    for scenario in map(loader.load, loader.folders_in(loader.LIBRARY)):
        needed = [found.name for found in in_order(scenario.definition.needs.components)]
        if allowed and (others := [name for name in needed if name not in allowed]):
            print(f"left out: {scenario.name}, which needs {', '.join(others)}")
        elif needed == [beyond]:
            print(f"left out: {scenario.name}, which needs only {beyond}")
        else:
            folders.append(scenario.folder)
    return folders


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--needing-only",
        nargs="+",
        choices=list(COMPONENTS),
        metavar="COMPONENT",
        help="leave out the scenarios that need any other component",
    )
    parser.add_argument(
        "--beyond",
        choices=list(COMPONENTS),
        metavar="COMPONENT",
        help="leave out the scenarios that need this one alone",
    )
    parser.add_argument("-i", "--inventory", default="local")
    parser.add_argument("--jobs", default="1", metavar="N", help="run them in N labs at once")
    parser.add_argument("--rounds", type=int, default=1, help="each in an order of its own")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()

    os.environ.setdefault("GPULAB_SOURCE", "build")  # so that no registry is contacted

    def gpulab(*arguments: str) -> int:
        lab = ("--inventory", options.inventory, "--name", "library")
        return subprocess.call([sys.executable, "-m", "gpulab", *arguments, *lab])

    folders, order = chosen(options.needing_only, options.beyond), random.Random(options.seed)

    def run(flags: list[str]) -> int:
        shuffled = order.sample(folders, len(folders))
        if options.needing_only:  # by name, so that none can be skipped
            return gpulab("run", *(folder.name for folder in shuffled), *flags)
        # A folder of scenarios runs in the order of its entries, and skips as `--all` does.
        with tempfile.TemporaryDirectory() as collection:
            for place, folder in enumerate(shuffled):
                Path(collection, f"{place:04}").symlink_to(folder)
            return gpulab("run", collection, *flags)

    print(f"Shuffling with --seed {options.seed}", flush=True)
    try:
        return max(
            run(["--jobs", options.jobs, *flags])
            for _ in range(options.rounds)
            for flags in ([], ["--control"])
        )
    finally:
        gpulab("down")


if __name__ == "__main__":
    sys.exit(main())
