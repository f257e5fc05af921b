from xml.etree import ElementTree

import pandas as pd

from q2_keystone_mst.core.io.graphml import write_graphml
from tests.helpers import EDGE_CASE_IDS


def test_ids_parallel_edges_and_control_characters_are_preserved(tmp_path):
    nodes = pd.DataFrame({"id": [*EDGE_CASE_IDS, "tab\tand\x07bell"], "label": "null\x00"})
    edges = pd.DataFrame({"source": "001", "target": ["1", "1", "NA"], "effect": 0.1, "habitat": ["gut", "skin", ""]})
    write_graphml(nodes, edges, tmp_path / "network.graphml")

    root = ElementTree.parse(tmp_path / "network.graphml").getroot()
    keys = {key.get("id"): (key.get("attr.name"), key.get("attr.type")) for key in root.findall("{*}key")}
    assert [node.get("id") for node in root.findall(".//{*}node")] == [*EDGE_CASE_IDS, "tab\tand\\x07bell"]
    assert root.find(".//{*}node/{*}data").text == "null\\x00"
    assert root.find("{*}graph").get("edgedefault") == "directed"
    written_edges = root.findall(".//{*}edge")
    assert len({edge.get("id") for edge in written_edges}) == 3
    assert [(edge.get("target"), {keys[data.get("key")]: data.text for data in edge}) for edge in written_edges] == [
        ("1", {("effect", "double"): "0.1", ("habitat", "string"): "gut"}),
        ("1", {("effect", "double"): "0.1", ("habitat", "string"): "skin"}),
        ("NA", {("effect", "double"): "0.1"}),
    ]
