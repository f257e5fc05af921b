import numpy as np
import pandas as pd
import pytest

from q2_keystone_mst.core.sources.ontology.tree import Ontology
from tests.helpers import assert_input_error

ONTOLOGY = Ontology(["root:Human:Gut", "Mouse:Gut", "root > Soil (dry)", "root:Human:Skin:Hand"])


def test_nodes_are_sorted_by_layer_and_have_parents():
    assert list(ONTOLOGY.paths[ONTOLOGY.layers == 3]) == ["root:Human:Gut", "root:Human:Skin", "root:Mouse:Gut"]
    assert ONTOLOGY.paths[ONTOLOGY.parents[-1]] == "root:Human:Skin"
    assert ONTOLOGY.depth == 4


def test_labels_are_paths_or_unambiguous_suffixes():
    nodes = ONTOLOGY.find_nodes(pd.Series(["Hand", "Mouse:Gut", "root:Human", "Soil (dry)"]))
    assert list(ONTOLOGY.paths[nodes]) == ["root:Human:Skin:Hand", "root:Mouse:Gut", "root:Human", "root:Soil (dry)"]
    with assert_input_error("'Gut'", "'s1'", "root:Mouse:Gut", "whole path"):
        ONTOLOGY.find_nodes(pd.Series({"s1": "Gut"}))
    for label in ("Sea", "root:Hand"):
        with assert_input_error(label, "not in the ontology"):
            ONTOLOGY.find_nodes(pd.Series({"s1": label}))
    with assert_input_error("The biome 'Sea' in `subtract` is not in the ontology"):
        ONTOLOGY.find_nodes(pd.Series(["Sea"]), "subtract")


def test_an_ontology_is_built_from_a_column_for_each_layer():
    layers = pd.DataFrame([["1", "Unknown"], ["01", np.nan], [np.nan, np.nan]], list("abc"))
    assert list(Ontology.from_columns(layers).paths) == ["root", "root:01", "root:1", "root:1:Unknown"]
    with assert_input_error("'a'", "blank"):
        Ontology.from_columns(layers.replace("1", np.nan))


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["root:A::B"], "empty name"),
        (["root"], "no biome"),
        ([":".join("a" * 40)], "limit of 32"),
        (map(str, range(3000)), "limit of 2,000"),
    ],
)
def test_invalid_ontologies_are_rejected(paths, message):
    with assert_input_error(message):
        Ontology(paths)


def test_a_terminal_node_has_no_source_below_it():
    nodes = ONTOLOGY.find_nodes(pd.Series(["root:Human", "Hand", "root:Mouse", "Hand"]))
    assert ONTOLOGY.is_terminal(nodes).tolist() == [False, True, True, True]
    sources = ONTOLOGY.find_nodes(pd.Series(["root:Human", "Mouse:Gut"]))
    assert ONTOLOGY.is_terminal(nodes, sources).tolist() == [True, True, False, True]
