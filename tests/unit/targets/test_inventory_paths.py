"""A path in an inventory that names no user's home folder is bad input."""

import pytest

from gpulab.labs import lifecycle
from gpulab.labs.options import LabOptions, fresh_request
from gpulab.support.errors import InputError

PATH = "~no-such-user/x"


@pytest.mark.parametrize(
    "data",
    [
        {"shape": PATH},
        {"values": {"kueue": PATH}},
        {"chart_source": PATH, "components": ["kueue"]},
        {"target": "existing", "kubeconfig": PATH, "context": "a"},
    ],
)
def test_it_is_named(write, data):
    inventory = write("mine.py", f'lab = [("@local", { ({"target": "local"} | data) })]')
    with pytest.raises(InputError, match="no home folder for ~no-such-user"):
        lifecycle.up(fresh_request(LabOptions(str(inventory))), (), print, dry=True)
