"""An inventory's data may be shared with other deploys."""

import pytest

from gpulab.labs.options import LabOptions, describe
from gpulab.support.errors import InputError
from gpulab.targets import target_for


@pytest.fixture
def target(tmp_path):
    def with_data(**data):
        (inventory := tmp_path / "mine.py").write_text(
            f"lab = [('@local', { ({'target': 'local'} | data) })]"
        )
        return target_for(describe(LabOptions(str(inventory))))

    return with_data


def test_the_data_of_other_deploys_is_left_alone(target):
    theirs = {"timezone": "UTC", "ntp_servers": ["a"], "labels": {}, "_shap": 1}
    assert target(**theirs, shape="small").spec.shape.name == "small"


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("componets", "did you mean 'components'"),
        ("Shape", "did you mean 'shape'"),
        ("chart-source", "did you mean 'chart_source'"),
        ("toleration", "did you mean 'tolerations'"),
        ("node_image", "a setting of kind, not of local"),
    ],
)
def test_a_near_miss_of_a_setting_is_refused(target, key, message):
    with pytest.raises(InputError, match=message):
        target(**{key: "x"})
