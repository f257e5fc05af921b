import unicodedata

import pandas as pd
import pytest

from q2_keystone_mst.core.sources.ontology.files import read_ontology
from q2_keystone_mst.core.sources.ontology.roles import split_roles
from q2_keystone_mst.core.sources.ontology.tree import Ontology

CAFE = "Café"


@pytest.mark.parametrize(
    ("labels", "paths"),
    [
        (["Soil", "Root", "Leaf"], ["Soil", "Root", "Leaf"]),
        (["soil", "root", "leaf"], ["soil", "root", "leaf"]),
        (["Root:Endosphere", "Leaf:Endosphere", "Soil"], ["Root:Endosphere", "Leaf:Endosphere", "Soil"]),
        (["root:Plant:Root", "root:Root:Hair", "Soil"], ["Plant:Root", "Root:Hair", "Soil"]),
        (["Root > Host > Gut", "ROOT:Soil"], ["Host:Gut", "Soil"]),
        (["pH > 7", "Soil:pH > 7.5", "Water > pH > 8"], ["pH > 7", "Soil:pH > 7.5", "Water:pH > 8"]),
        (["Host > Mammals: Human > Skin", "Soil"], ["Host:Mammals - Human:Skin", "Soil"]),
        (["Gut", "gut", "Gut", "GUT ", "Skin"], ["Gut"] * 4 + ["Skin"]),
        (["Host:Gut", "Host:Skin", "host:Skin"], ["Host:Gut", "Host:Skin", "Host:Skin"]),
        ([CAFE, CAFE, unicodedata.normalize("NFD", CAFE), "Bar"], [CAFE] * 3 + ["Bar"]),
    ],
)
def test_ambiguous_labels_are_parsed_jointly(labels, paths):
    ontology = Ontology.from_columns(pd.DataFrame({"biome": labels}))
    assert ontology == Ontology(f"root:{path}" for path in paths)
    assert list(ontology.paths[ontology.find_nodes(pd.Series(labels))]) == [f"root:{path}" for path in paths]


def test_gold_names_with_colons_are_normalized():
    ontology = Ontology.from_columns(pd.DataFrame([["Host-associated", "Mammals: Human", "Skin"]]))
    assert ontology.paths[-1] == "root:Host-associated:Mammals - Human:Skin"
    labels = pd.Series(["Mammals: Human", "root:Host-associated:Mammals: Human:Skin"])
    assert list(ontology.find_nodes(labels)) == [2, 3]


def test_spelling_corrections_are_recorded():
    labels = pd.Series(["Gut", "Gut", "gut", "Skin"])
    assert Ontology.from_columns(labels.to_frame()).find_spelling_corrections(labels) == {"gut": "root:Gut"}


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("Soil\nRoot\nLeaf\n", ["Leaf", "Root", "Soil"]),
        ("Soil\nLeaf\nRoot\n", ["Leaf", "Root", "Soil"]),
        ("Soil\nRoot:Endosphere\nRoot:Surface\nLeaf\n", ["Leaf", "Root", "Soil", "Root:Endosphere", "Root:Surface"]),
        ("parent\tchild\nPlant\tRoot\nPlant\tLeaf\n", ["Plant", "Plant:Leaf", "Plant:Root"]),
        ("parent\tchild\nroot\tPlant\nPLANT\tRoot\n", ["Plant", "Plant:Root"]),
        ("My biomes\nRoot:Soil\nRoot:Water\n", ["Soil", "Water"]),
    ],
)
def test_a_plant_root_in_a_file_is_a_biome(text, paths, tmp_path):
    (tmp_path / "biomes.txt").write_text(text)
    assert list(read_ontology(tmp_path / "biomes.txt").paths[1:]) == [f"root:{path}" for path in paths]


def test_a_missing_role_excludes_the_sample():
    roles = pd.Series({"a": "Source", "b": None, "c": " sink", "d": "NA"})
    assert [list(ids) for ids in split_roles(roles.index, roles)] == [["a"], ["c"], ["b", "d"]]
