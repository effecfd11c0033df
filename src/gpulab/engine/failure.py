"""The text of a failed expectation."""

from __future__ import annotations

from collections.abc import Sequence

from gpulab.engine.watcher import Miss
from gpulab.model.errors import ExpectationFailed


def failure(
    expected: str, observed: str, miss: Miss, rows: Sequence[tuple[str, str]]
) -> ExpectationFailed:
    table = [("expected", expected), ("observed", f"{observed}, for {miss.lasted:.0f} s")]
    if miss.best_hold is not None:
        table.append(
            ("earlier", f"the expected state came, but held for only {miss.best_hold:.1f} s")
        )
    table += rows
    width = max(len(label) for label, _ in table)
    text = "\n".join(f"  {label:<{width}}  {words}" for label, words in table)
    return ExpectationFailed(text, settled=miss.at_rest)
