import json
from pathlib import Path

import pytest

from gpulab.capture.dumps import capture_dumps

RECORDED = Path(__file__).parents[1] / "observe" / "recorded"


@pytest.fixture
def recorded():
    """The objects that real controllers left in a scenario, by its name."""
    return lambda name: json.loads((RECORDED / f"{name}.json").read_text())


@pytest.fixture(params=sorted(path.stem for path in RECORDED.glob("*.json")))
def any_recording(request, recorded):
    return recorded(request.param)


@pytest.fixture
def captured(write):
    """The capture of a dump of these objects."""
    return lambda objects, **more: capture_dumps([write("all.json", json.dumps(objects))], **more)[
        0
    ]
