import pytest

from q2_keystone_mst.core.keystones.inference.ranking import rank_keystones
from q2_keystone_mst.core.keystones.scoring.scores import score_keystones
from q2_keystone_mst.reports.keystones.methods_text import describe_keystone_methods


@pytest.mark.parametrize(("min_prevalence", "expected"), [(0.1, "10%"), (0.025, "2.5%")])
def test_methods_text_states_min_prevalence(models, communities, min_prevalence, expected):
    keystoneness = score_keystones(models["mlp"], communities)
    ranking = rank_keystones(keystoneness, min_prevalence)
    assert ranking["prevalence"].min() > 0.2
    sentences = describe_keystone_methods(keystoneness, ranking, has_edges=False)
    assert f"Taxa in at least {expected} of samples were ranked by their median." in sentences
