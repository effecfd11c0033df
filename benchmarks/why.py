"""`why` and `status` on the default lab, while jobs wait. Run it on a quiet machine."""

import sys

from measure import Figure, open_bench, report

RUNS = range(5)


def main() -> int:
    with open_bench() as bench:
        bench.seconds("up")
        bench.seconds("run", "kueue-preemption", "--keep")
        times = {command: [bench.seconds(command) for _ in RUNS] for command in ("why", "status")}
    return report([Figure(f"`{command}`", seconds, "s", 2) for command, seconds in times.items()])


if __name__ == "__main__":
    sys.exit(main())
