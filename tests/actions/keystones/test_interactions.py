import networkx
import numpy as np
import pandas as pd

from tests.helpers import EDGE_CASE_IDS


def test_graphml_has_the_supported_edges_with_their_ids(run, habitat_inputs, tmp_path):
    interactions = run("infer_interactions", **habitat_inputs)[0]
    interactions.export_data(tmp_path)
    edges = interactions.view(pd.DataFrame)
    assert list(edges.columns[:6]) == ["source", "target", "effect", "lower", "upper", "q_value"]
    assert set(edges["habitat"]) == {"=a", "b"}
    assert set(EDGE_CASE_IDS) < set(edges["source"])
    assert "\n=" not in (tmp_path / "interactions.tsv").read_text().replace("\t", "\n")
    graph = networkx.read_graphml(tmp_path / "network.graphml", force_multigraph=True)
    assert graph.is_directed()
    assert set(graph) == set(edges["source"])
    supported = edges[edges["q_value"] <= 0.05]
    supported = supported.assign(interaction=np.where(supported["effect"] > 0, "raises", "lowers"))
    columns = ["source", "target", "habitat", "effect", "interaction"]
    assert len(supported)
    assert sorted(networkx.to_pandas_edgelist(graph)[columns].to_numpy().tolist()) == sorted(
        supported[columns].to_numpy().tolist()
    )


def test_pairs_keep_ids_and_habitats(run, habitat_inputs):
    pairs = run("pairwise_keystoneness", features=["001", "1", "NA"], **habitat_inputs)[0].view(pd.DataFrame)
    assert len(pairs) == 6
    assert {*pairs["first"], *pairs["second"]} == {"001", "1", "NA"}
    assert set(pairs["habitat"]) == {"=a", "b"}
    assert pairs["joint"].gt(0).all()
