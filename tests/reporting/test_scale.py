import pytest

from strop.reporting.scale import Scale


@pytest.mark.parametrize("name", ["points", "judge", "mae"])
def test_custom_metric_ignores_built_in_scale_of_same_name(name):
    scale = Scale.from_plan({"metric": name, "own_metric": True})
    assert (scale.format_value(4), scale.format_change(0.5), scale.sign) == ("4.000", "+0.500", 1)
