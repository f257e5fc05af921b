import pandas as pd
import pytest

from q2_keystone_mst.core.sources.results.contributions import Contributions, TrackingSummary, extract_layer
from tests.helpers import assert_input_error

PROPORTIONS = pd.DataFrame(
    {
        "root": 1,
        "root:Human": 0.6,
        "root:Mouse": 0.1,
        "root:Soil (dry)": 0.2,
        "root:Human:Gut": 0.3,
        "root:Human:Skin": 0.2,
        "root:Mouse:Gut": 0.1,
        "root:Human:Skin:Hand": 0.15,
    },
    ["s"],
)


def test_a_layer_includes_shallower_leaves_and_unknown():
    expected = {"root:Human:Gut": 0.3, "root:Human:Skin:Hand": 0.15, "root:Mouse:Gut": 0.1, "root:Soil (dry)": 0.2}
    assert extract_layer(PROPORTIONS, 4).loc["s"].to_dict() == pytest.approx(expected | {"Unknown": 0.25})
    with assert_input_error("no layer 5", "deepest is 4"):
        extract_layer(PROPORTIONS, 5)


def test_children_must_not_exceed_their_parent():
    Contributions(PROPORTIONS).validate()
    with assert_input_error("'root:Mouse'", "children", "'s'"):
        Contributions(PROPORTIONS.assign(**{"root:Mouse:Gut": 0.5})).validate()


def test_loading_without_details_reads_only_the_proportions_and_summary(tmp_path):
    summary = TrackingSummary("mixture", indistinguishable_groups=[["root:Human:Gut", "root:Mouse:Gut"]])
    Contributions(PROPORTIONS, summary).save(tmp_path)
    (tmp_path / "lower.tsv").write_text("invalid\n")
    result = Contributions.load(tmp_path, details=False)
    assert result.joint_proportions.loc["s", "root:Human / Gut + Mouse / Gut"] == pytest.approx(0.4)
    with assert_input_error("lower.tsv", "'sample-id'"):
        Contributions.load(tmp_path)
