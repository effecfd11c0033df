from gpulab.report.gpu_map import draw_usage
from gpulab.runner.results import Plotted


def test_each_queue_is_a_row_on_one_scale():
    samples = [(0, {}), (0.5, {"busy": 64}), (2.5, {"busy": 24, "rare": 40}), (4, {"rare": 40})]
    assert list(map(str, draw_usage(Plotted(samples)))) == [
        "GPUs in use over 4 s, 1 s a column",
        "busy  |██▃ |  64 GPUs at most, 0 at the end",
        "rare  |  ▅▅|  40 GPUs at most, 40 at the end",
    ]
