import numpy as np
import pytest
import torch
from scipy.special import softmax

from q2_keystone_mst.core.sources.classifier.network import OntologyNetwork
from q2_keystone_mst.core.sources.classifier.training import compute_sample_weights
from q2_keystone_mst.core.sources.config import SourceConfig
from q2_keystone_mst.core.sources.ontology.tree import Ontology


def test_a_source_probability_is_the_product_of_the_conditional_probabilities_on_its_path():
    ontology = Ontology(["A:X", "A:Y", "B"])
    sources = ontology.paths.get_indexer(["root:A", "root:B", "root:A:X", "root:A:Y"])
    logits = np.array([0.3, -1, 2, 0.5, -0.2], np.float32)
    network = OntologyNetwork(ontology, sources, {"layers.0.weight": logits[:, None], "layers.0.bias": 0 * logits})
    p_a, p_b = softmax(logits[:2])
    p_x, p_y, p_stop = softmax(logits[2:])
    expected = [p_a * p_stop, p_b, p_a * p_x, p_a * p_y]
    assert network(torch.ones(1, 1)).exp()[0].tolist() == pytest.approx(expected, abs=1e-6)


def test_a_large_group_has_the_total_weight_of_a_group_of_ten():
    groups = np.repeat([0, 1, 2], [500, 10, 2])
    weights = compute_sample_weights(np.zeros(len(groups), int), groups, SourceConfig(source_balance=0))
    assert np.bincount(groups, weights) == pytest.approx([1, 1, 0.2])
