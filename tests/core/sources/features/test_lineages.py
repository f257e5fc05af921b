import numpy as np
import pandas as pd
import pytest

from benchmarks import datasets
from q2_keystone_mst.core.data.lineages import get_display_names
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.features.encoder import FeatureEncoder
from q2_keystone_mst.core.sources.features.names import parse_taxon_names
from q2_keystone_mst.core.sources.features.taxon_tree import TaxonTree
from tests.helpers import assert_input_error, requires_data

CLOSTRIDIA = "k__Bacteria; p__Firmicutes; c__Clostridia; o__Clostridiales; "
GREENGENES = [
    CLOSTRIDIA + "f__Clostridiaceae; g__Clostridium; s__",
    CLOSTRIDIA + "f__Lachnospiraceae; g__Blautia; s__producta",
    CLOSTRIDIA + "f__Ruminococcaceae; g__Faecalibacterium; s__prausnitzii",
    "k__Bacteria; p__Bacteroidetes; c__Bacteroidia; o__Bacteroidales; f__Bacteroidaceae; g__Bacteroides; s__",
    "k__Bacteria; p__Proteobacteria; c__Alphaproteobacteria; o__Rhodospirillales; f__uncultured; g__uncultured",
]


@pytest.mark.parametrize(
    ("lineage", "expected"),
    [
        (
            "d__Bacteria;p__Bacillota_A;c__Clostridia;o__Oscillospirales;f__Oscillospiraceae;"
            "g__Faecalibacterium;s__Faecalibacterium prausnitzii_J",
            "faecalibacterium prausnitzii",
        ),
        (
            "d__Bacteria;p__Firmicutes_A;c__Clostridia_258483;o__Lachnospirales;f__Lachnospiraceae;g__Blautia_A_141781",
            "blautia",
        ),
        (
            "D_0__Bacteria;D_1__Firmicutes;D_2__Clostridia;D_3__Clostridiales;D_4__Clostridiaceae "
            "1;D_5__Clostridium sensu stricto 1",
            "clostridium",
        ),
        (
            "sk__Bacteria;k__;p__Bacteroidetes;c__Bacteroidia;o__Bacteroidales;f__Bacteroidaceae;g__Bacteroides",
            "bacteroides",
        ),
        ("k__Bacteria|p__Bacteroidota|c__Bacteroidia|o__Bacteroidales|f__Bacteroidaceae|g__Phocaeicola", "bacteroides"),
        (
            'Bacteria(100);"Firmicutes"(100);Clostridia(100);Clostridiales(100);Lachnospiraceae(99);Blautia(80);',
            "blautia",
        ),
        (CLOSTRIDIA + "f__Lachnospiraceae; g__Clostridium", "lachnospiraceae"),
        (CLOSTRIDIA + "f__Peptostreptococcaceae; g__[Clostridium]", "clostridiales"),
        (CLOSTRIDIA + "f__Lachnospiraceae; g__Bacteroides_F", "lachnospiraceae"),
        (CLOSTRIDIA + "f__Ruminococcaceae; g__uncultured", "ruminococcaceae"),
        (CLOSTRIDIA + "f__Ruminococcaceae; g__Oscillospira; s__producta", "ruminococcaceae"),
        ("k__Bacteria; p__Novel", None),
        ("g__Blautia", "blautia"),
        ("Bacteria;Newphylum;Newclass;Neworderales;Newfamilyaceae;Blautia", "blautia"),
        ("d__Bacteria;p__;c__;o__;f__;g__Blautia_A;s__Blautia_A producta", "blautia producta"),
    ],
)
def test_lineages_of_other_databases_match_the_expected_taxon(lineage, expected):
    taxa = TaxonTree.build_consensus(GREENGENES, np.ones(len(GREENGENES)))
    assert (None, *taxa.get_lineage(taxa.find_taxa([lineage])[0]))[-1] == expected


@pytest.mark.parametrize(
    ("lineage", "names"),
    [
        ("d__Bacteria;p__Acidobacteriota;c__Subgroup_6", ("acidobacteria", "subgroup 6")),
        ("d__Bacteria;p__Acidobacteriota;c__Subgroup_11", ("acidobacteria", "subgroup 11")),
        ("f__Lachnospiraceae;g__Dorea_A", ("lachnospiraceae", "dorea")),
        ("f__Vibrionaceae;g__Vibrio_678715", ("vibrionaceae", "vibrio")),
        ("g__Blautia_A;s__Blautia_A wexlerae", ("blautia", "blautia wexlerae")),
        ("k__Fungi;g__Mortierella;s__Mortierella_sp;sh__SH1234567.08FU", ("fungi", "mortierella")),
        ("Eukaryota;Alveolata;Dinophyceae;Dinophyceae_X;Dinophyceae_XX;Dinophyceae_XXX", ("alveolata", "dinophyceae")),
        ("d__Bacteria;g__Blautia;s__human_gut", ("blautia",)),
        ("Bacteria;Lachnospiraceae;Lachnospiraceae_unclassified", ("lachnospiraceae",)),
    ],
)
def test_database_specific_names_are_normalized(lineage, names):
    assert parse_taxon_names(lineage) == names


@requires_data
def test_real_lineages_match_their_genus_and_homonyms_do_not():
    lineages = pd.read_csv(datasets.DATA_ROOT / "raw" / "lineages.tsv", sep="\t")
    training = lineages[lineages["source"].str.match("Greengenes(?!2)") & lineages["genus"].str.isalpha()]
    taxa = TaxonTree.build_consensus(list(training["lineage"]), np.ones(len(training)))
    lineages["is_homonym"] = lineages["genus"].str.contains("look-alike")
    is_testable_homonym = lineages["is_homonym"] & ~lineages["lineage"].str.contains("Paraprevotellaceae")
    queries = lineages[is_testable_homonym | lineages["genus"].isin(training["genus"])]
    assert len(queries) > len(lineages) / 2
    assert 0 < queries["is_homonym"].mean() < 1
    for row, node in zip(queries.itertuples(), taxa.find_taxa(list(queries["lineage"]))):
        assert (row.genus.split()[0].lower() in taxa.get_lineage(node)) != row.is_homonym, row.lineage


PLASTID = "k__Bacteria; p__Cyanobacteria; c__Chloroplast; o__Streptophyta"
PLANT = "k__Viridiplantae; p__Streptophyta; c__Magnoliopsida"
BACTERIUM = "k__Bacteria; p__Proteobacteria; f__Enterobacteriaceae; g__Morganella"
FUNGUS = "k__Fungi; p__Basidiomycota; f__Lycoperdaceae; g__Morganella"


@pytest.mark.parametrize(
    ("training", "query", "expected"),
    [
        (PLASTID, "Bacteria;Cyanobacteria/Chloroplast;Chloroplast;Chloroplast;Streptophyta", "streptophyta"),
        (PLASTID, PLANT, None),
        (PLASTID, "Streptophyta;Magnoliopsida", None),
        (PLANT, PLASTID, None),
        (PLANT, "Eukaryota;Archaeplastida;Streptophyta;Magnoliopsida", "magnoliopsida"),
        (BACTERIUM, FUNGUS, None),
        (BACTERIUM, "p__Pseudomonadota; f__Morganellaceae; g__Morganella", "morganella"),
        (FUNGUS, "Eukaryota;Obazoa;Opisthokonta;Fungi", "fungi"),
    ],
)
def test_homonyms_in_another_kingdom_or_an_organelle_do_not_match(training, query, expected):
    taxa, query_taxa = (TaxonTree.build_consensus([lineage], np.ones(1)) for lineage in (training, query))
    assert (None, *taxa.get_lineage(taxa.find_taxa([query])[0]))[-1] == expected
    assert (None, *taxa.get_lineage(taxa.match_taxa(query_taxa).max()))[-1] == expected


def test_columns_contain_the_clade_sums_at_every_rank():
    table = Table.build([[1, 2, 3, 4]], ["s"], list("abcd"))
    taxonomy = pd.Series(GREENGENES[:4], table.features)
    encoder = FeatureEncoder.fit(table, taxonomy, np.zeros(1, int))
    columns = (table.relative_abundances @ encoder.build_clade_matrix(encoder.training_matching)).toarray()[0]
    indices = encoder.taxa.names.get_indexer(["firmicutes", "clostridiales", "blautia", "bacteroidetes"])
    assert columns[indices] == pytest.approx([0.6, 0.6, 0.2, 0.4])
    phylum_matching = encoder.match(table.features, taxonomy.str.split("; c__").str[0])
    assert np.array_equal(phylum_matching.taxa, encoder.training_matching.taxa)
    with assert_input_error("conflicting lineages", "'a'", "match_ids"):
        encoder.match(table.features, pd.Series([GREENGENES[3], *GREENGENES[1:4]], table.features))


def test_display_names_are_unique():
    taxonomy = pd.Series([GREENGENES[1], GREENGENES[3], GREENGENES[3], "Unassigned"], ["a", "b", "c", "d"])
    expected = ["Blautia producta", "Bacteroides (b)", "Bacteroides (c)", "d"]
    assert get_display_names(taxonomy.index, taxonomy).tolist() == expected
