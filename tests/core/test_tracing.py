import pandas as pd

from q2_keystone_mst.core.tracing import trace_keystones
from tests.helpers import assert_input_error


def test_tracing_gives_source_proportions_for_keystone_and_sample():
    scores = pd.DataFrame({"sample_id": "baby", "feature_id": ["a", "b"], "keystoneness": [0.2, 0.1]})
    amounts = pd.DataFrame(
        {
            "sample_id": "baby",
            "feature_id": list("aab"),
            "source": ["mother", "Unknown", "Unknown"],
            "amount": [30, 10, 60],
        }
    )
    traced = trace_keystones(scores, amounts, None, 1)
    assert traced[["feature_id", "source", "share", "sample_share"]].to_numpy().tolist() == [
        ["a", "mother", 0.75, 0.3],
        ["a", "Unknown", 0.25, 0.7],
    ]
    ranking = pd.DataFrame({"supported": {"a": "no", "b": "yes"}})
    assert trace_keystones(scores, amounts, ranking, 1)["feature_id"].tolist() == ["b"]
    with assert_input_error("in common"):
        trace_keystones(scores.assign(sample_id="other"), amounts, None, 1)
