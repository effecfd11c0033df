"""Run the library's scenarios, then their controls, in a lab that is removed afterwards."""

from __future__ import annotations

import argparse
import random
import subprocess
import sys

from gpulab.components import in_order
from gpulab.engine import discovery, labs


def servable(always: list[str] | None) -> list[str]:
    """Every scenario or, given `always`, those whose other components are already built."""
    lab = labs.describe(labs.Options("local", "library"))
    names = []
    for scenario in map(discovery.load, discovery.folders_in(discovery.LIBRARY)):
        unbuilt = [
            each.name
            for each in in_order(scenario.definition.needs.components)
            if always and each.name not in always and not each.source.entry(lab).is_whole()
        ]
        if unbuilt:
            print(f"left out: {scenario.name}, for want of a build of {', '.join(unbuilt)}")
        else:
            names.append(scenario.name)
    return names


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--built-or",
        nargs="+",
        metavar="COMPONENT",
        help="build only these, and leave out scenarios that need another that is not yet built",
    )
    parser.add_argument("-i", "--inventory", default="local")
    parser.add_argument("--rounds", type=int, default=1, help="each in an order of its own")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()

    def gpulab(*arguments: str) -> int:
        lab = ("--inventory", options.inventory, "--name", "library")
        return subprocess.call([sys.executable, "-m", "gpulab", *arguments, *lab])

    names, order = servable(options.built_or), random.Random(options.seed)
    print(f"Shuffling with --seed {options.seed}", flush=True)
    try:
        return max(
            gpulab("run", *order.sample(names, len(names)), *flags)
            for _ in range(options.rounds)
            for flags in ([], ["--control"])
        )
    finally:
        gpulab("down")


if __name__ == "__main__":
    sys.exit(main())
