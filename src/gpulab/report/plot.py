"""Each queue's GPUs over time, as rows of text."""

from bisect import bisect_right
from math import ceil

from rich.text import Text

from gpulab.runner.events import Plotted
from gpulab.text import columns, counted

_BARS = " ▁▂▃▄▅▆▇█"
_ASCII_BARS = " _.-:=+*#"
_WIDTH = 60


def draw(plot: Plotted, ascii_only: bool = False) -> list[Text]:
    """A column shows the moment at its end, so the last one is the state that the run ended in."""
    times = [at for at, _ in plot.samples]
    step = max(1, ceil(times[-1] / _WIDTH))
    moments = range(step, ceil(times[-1]) + step, step)
    shown = [plot.samples[bisect_right(times, at) - 1][1] for at in moments]
    queues = sorted({queue for _, used in plot.samples for queue in used})
    top = max((gpus for used in shown for gpus in used.values()), default=0) or 1
    rows, levels = [], _ASCII_BARS if ascii_only else _BARS
    for queue in queues:
        gpus = [used.get(queue, 0) for used in shown]
        bars = "".join(levels[ceil(count * (len(levels) - 1) / top)] for count in gpus)
        most = counted(max(gpus), "GPU")
        rows.append([queue, f"|{bars}|", f"{most} at most, {gpus[-1]} at the end"])
    return [Text(f"GPUs in use over {times[-1]:.0f} s, {step} s a column"), *columns(rows)]
