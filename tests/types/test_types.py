from dataclasses import replace

import biom
import numpy as np
import pandas as pd
import pytest
import qiime2
import skbio
from qiime2.plugin import ValidationError

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.ontology.tree import Ontology
from tests.helpers import apply_edge_case_ids, assert_input_error, import_artifact, import_table

SCORES = pd.DataFrame(
    {"sample_id": ["001", "1"], "feature_id": "NA", "abundance": 0.5, "impact": 0.2, "keystoneness": 0.1}
)
RANKING = pd.DataFrame(
    {"rank": 1.0, "median": 0.1, "mad": 0.0, "prevalence": 1.0}, pd.Index(["1e3"], name="feature-id")
)
PROPORTIONS = pd.DataFrame({"root": 1.0, "root:A": 0.5, "root:A:B": 0.25}, pd.Index(["001"], name="sample-id"))
GENES = pd.DataFrame({"K00001": [1.0, 0.5], "=x": [0.0, 2.0]}, pd.Index(["001", "-1"], name="feature-id"))


@pytest.mark.parametrize(
    ("semantic_type", "frame"),
    [
        ("Keystoneness[Structural]", SCORES),
        ("FeatureData[KeystoneRanking]", RANKING),
        ("SampleData[SourceContributions]", PROPORTIONS),
        ("GeneContent", GENES),
    ],
)
def test_data_frame_round_trip(semantic_type, frame, tmp_path):
    import_artifact(semantic_type, frame).export_data(tmp_path)
    assert list(tmp_path.glob("*.tsv"))
    pd.testing.assert_frame_equal(import_artifact(semantic_type, str(tmp_path)).view(pd.DataFrame), frame)


@pytest.mark.parametrize(
    ("semantic_type", "frame", "message"),
    [
        ("Keystoneness[Functional]", SCORES.assign(keystoneness=[0.1, 1.5]), "between 0 and 1: '1 / NA'"),
        ("Keystoneness[Structural]", SCORES.assign(sample_id="s"), "repeat"),
        ("Keystoneness[Structural]", SCORES.drop(columns="impact"), "lacks 'impact'"),
        ("FeatureData[KeystoneRanking]", RANKING.assign(prevalence=2), "'1e3'"),
        ("FeatureData[KeystoneRanking]", RANKING.assign(median="high"), "high"),
        ("SampleData[SourceContributions]", PROPORTIONS.assign(**{"root:A:B": 0.75}), "'root:A' are less than"),
        ("SampleData[SourceContributions]", PROPORTIONS.drop(columns="root:A"), "Add or rename 'root:A'"),
        ("TaxonAttribution", SCORES, "'amount'"),
    ],
)
def test_validators_read_the_content(semantic_type, frame, message):
    with pytest.raises(ValidationError, match=message):
        import_artifact(semantic_type, frame)


def test_a_damaged_model_is_not_imported(models, tmp_path):
    models["mlp"].save(tmp_path)
    assert import_artifact("AssemblyModel", str(tmp_path)).view(pd.DataFrame)["method"].tolist() == ["mlp"]
    (tmp_path / "arrays.npz").write_bytes(b"PK")
    with pytest.raises(ValidationError, match="truncated"):
        import_artifact("AssemblyModel", str(tmp_path))


def test_ontology_round_trip_through_a_tree(tmp_path):
    (tmp_path / "biomes.txt").write_text("root:A:Gut\nroot:B:Gut\nroot:C, D\n")
    imported = import_artifact("BiomeOntology", str(tmp_path / "biomes.txt"))
    tree = imported.view(skbio.TreeNode)
    assert sorted((tip.parent.name, tip.name) for tip in tree.tips()) == [("A", "Gut"), ("B", "Gut"), ("root", "C, D")]
    assert import_artifact("BiomeOntology", tree).view(Ontology) == imported.view(Ontology)


@pytest.mark.parametrize(
    "names", [["a, b"], ["a;b", "c;d"], ['"q"', "#1"], ["layer_1", "root", "x > y", "ecosystem"], ["root-1", "(a)"]]
)
def test_ontology_round_trip_with_special_characters(names):
    ontology = Ontology([f"root:{name}" for name in names] + [f"root:{names[0]}:{names[-1]}"])
    assert import_artifact("BiomeOntology", ontology).view(Ontology) == ontology


def test_another_tools_file_gives_a_table_and_a_taxonomy(tmp_path):
    (tmp_path / "a.tsv").write_text("#OTU ID\t001\ttaxonomy\n7\t3\tk__A; p__B\n")
    for path, view_type, feature in (
        (tmp_path / "a.tsv", "AbundanceTableFormat", "7"),
        (tmp_path, "SampleOTUTablesDirectoryFormat", "k__A; p__B"),
    ):
        assert (
            import_artifact("FeatureTable[Frequency]", str(path), view_type)
            .view(biom.Table)
            .get_value_by_ids(feature, "001")
            == 3
        )
        assert import_artifact("FeatureData[Taxonomy]", str(path), view_type).view(pd.Series).to_dict() == {
            feature: "k__A; p__B"
        }
    (tmp_path / "P.csv").write_text("0.5,1\n0.5,0\n")
    table = qiime2.Artifact.import_data("FeatureTable[RelativeFrequency]", str(tmp_path / "P.csv"), "DKIMatrixFormat")
    assert table.view(pd.DataFrame).loc["sample2"].tolist() == [1, 0]


def test_import_reports_content_of_the_wrong_type(tmp_path):
    (tmp_path / "marker.tsv").write_text("sequence\t16S_rRNA_Count\tmetadata_NSTI\nASV1\t4\t0.1\n")
    with pytest.raises(ValidationError, match="marker copy numbers.*KO_predicted"):
        import_artifact("GeneContent", str(tmp_path / "marker.tsv"))
    (tmp_path / "otus.taxonomy").write_text("OTU\tSize\tTaxonomy\nOtu1\t9\tBacteria(100);\n")
    with assert_input_error("no abundances", "FeatureData[Taxonomy]"):
        import_artifact("FeatureTable[Frequency]", str(tmp_path / "otus.taxonomy"), "AbundanceTableFormat")
    (tmp_path / "a.csv").write_text("id,s,Remarks\na,1,new\n")
    with pytest.warns(UserWarning, match="no abundances: 'Remarks'"):
        import_artifact("FeatureTable[Frequency]", str(tmp_path / "a.csv"), "AbundanceTableFormat")


def test_an_unknown_objective_is_not_imported(source_model, tmp_path):
    replace(source_model, objective="mixtures").save(tmp_path)
    with pytest.raises(ValidationError, match="'mixtures' is no objective"):
        import_artifact("SourceModel", str(tmp_path))


def test_a_feature_table_is_read_as_biom_reads_it():
    frame = apply_edge_case_ids(
        pd.DataFrame(np.random.default_rng(0).poisson(1.0, (12, 11))).rename(index="s{}".format, columns="f{}".format)
    )
    artifact = import_table(frame)
    pd.testing.assert_frame_equal(
        artifact.view(Table).to_frame(), artifact.view(pd.DataFrame).sort_index().sort_index(axis=1)
    )
    with assert_input_error("no samples"):
        import_table(frame[:0]).view(Table)


def test_a_confidence_may_be_missing_but_not_out_of_range():
    calls = pd.DataFrame({"biome": ["root", "root:A"], "confidence": [np.nan, 0.9]}, ["s1", "s2"])
    assert import_artifact("SampleData[BiomeCalls]", calls).view(pd.DataFrame)["confidence"].isna().tolist() == [
        True,
        False,
    ]
    with pytest.raises(ValidationError, match="between 0 and 1. Correct 's2'"):
        import_artifact("SampleData[BiomeCalls]", calls.assign(confidence=[np.nan, 1.5]))
