"""Each external format gives the table that was written, in every file variant."""

import pandas as pd
import pytest

from q2_keystone_mst.core.io.readers.formats import read_abundances, read_sample_files
from q2_keystone_mst.core.io.readers.gene_tables import read_gene_content
from q2_keystone_mst.core.sources.ontology.files import read_ontology
from tests.helpers import assert_input_error

from .file_variants import VARIANTS, encode_rows
from .writers import STEM, WRITERS, accumulate_clades, build_rows, index_by_lineage, simulate_counts


def assert_matches(read, case):
    assert list(read.values.columns) == list(case.values.columns)
    assert sorted(read.values.index) == sorted(case.values.index)
    pd.testing.assert_frame_equal(
        read.values.loc[case.values.index], case.values, check_dtype=False, check_column_type=False, atol=1e-9
    )
    lineages = case.lineages or [name.replace("|", ";") for name in case.values.index]
    assert read.lineages[case.values.index].tolist() == lineages


@pytest.mark.parametrize("kind", WRITERS)
def test_random_table_round_trip(write_file, kind):
    for seed, encode in enumerate(VARIANTS.values()):
        case = WRITERS[kind](simulate_counts(seed, taxa=5 + 3 * seed, samples=2 + seed % 4))
        assert_matches(read_abundances(write_file(encode(case.rows), f"{STEM}.txt")), case)


@pytest.mark.parametrize(
    "kind", ["mgnify run", "metaphlan profile", "metaphlan read stats", "kraken report", "kraken mpa"]
)
def test_sample_files_are_joined_by_lineage_and_named_by_file(write_file, kind):
    studies = {name: simulate_counts(seed) for seed, name in enumerate(["a.1", "b"])}
    joined = read_sample_files(
        [write_file(encode_rows(WRITERS[kind](study).rows), f"{name}.tsv") for name, study in studies.items()]
    )
    assert list(joined.values) == list(studies)
    for name, study in studies.items():
        actual = joined.values[name].filter(like="d__")
        expected = index_by_lineage(study).iloc[:, 0]
        assert (actual[actual > 0] / actual.sum()).to_dict() == pytest.approx((expected / expected.sum()).to_dict())


def test_sample_file_errors_name_the_file(write_file):
    profile = "#SampleID\tgut\n#clade_name\tNCBI_tax_id\trelative_abundance\nk__A\t2\t100\n"
    with assert_input_error("'gut'", "a.txt", "b.txt"):
        read_sample_files([write_file(profile, "a.txt"), write_file(profile, "b.txt")])
    with assert_input_error("In c.txt", "k__A / gut: x"):
        read_sample_files([write_file(profile, "a.txt"), write_file(profile.replace("100", "x"), "c.txt")])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#SampleID\tMetaphlan2_Analysis\nk__A\t100.0\nk__A|p__B\t100.0\n", {"input": {"k__A|p__B": 100}}),
        ("d__A\t1000\n", {"input": {"d__A": 1000}}),
        ("taxon\tcount\na\t3\nb\t4\n", {"input": {"a": 3, "b": 4}}),
        ("# made by x, y\nid,1,2\na,3,4\nb,5,6\n# the end\n", {"1": {"a": 3, "b": 5}, "2": {"a": 4, "b": 6}}),
        ("id\ts\ttaxid\tlength\na\t3\t562\t250\n", {"s": {"a": 3}}),
        ("No.,OTU,s\n1,a,5\n2,b,6\n3,c,7\n", {"s": {"a": 5, "b": 6, "c": 7}}),
        ("ASV_ID\ts\tsequence\na\t3\tACGT\n", {"s": {"a": 3}}),
        ("id\ts\na\t1.200\nb\t0.350\n", {"s": {"a": 1.2, "b": 0.35}}),
        ("id;s\na;12.125\nb;87.875\n", {"s": {"a": 12.125, "b": 87.875}}),
        ("Phylum,Genus,s\nA,B,1\nA,B,2\nA,,4\n,,8\n", {"s": {"p__A;g__B": 3, "p__A": 4, "Unassigned": 8}}),
        ("sample,site,a,b\ns,gut,1,2\n", {"s": {"a": 1, "b": 2}}),
        ("index,k__A,Unassigned,age\ns,1,2,40\n", {"s": {"k__A": 1, "Unassigned": 2}}),
        # Without its class, the second family is under the phylum and not under the class above it.
        (
            "100\t9\t0\tP\t1\tA\n50\t4\t0\tC\t2\t  B\n50\t4\t4\tF\t3\t    C\n50\t5\t5\tF\t4\t  D\n",
            {"input": {"p__A;c__B;f__C": 4, "p__A;f__D": 5}},
        ),
    ],
)
def test_small_files_give_the_expected_values(write_file, text, expected):
    assert read_abundances(write_file(text)).values.to_dict() == expected


@pytest.mark.parametrize(
    ("text", "messages"),
    [
        ("id;s1;s2\na;1.200;35\nb;7;12.000\n", ["a / s1: 1.200", "thousands separators"]),
        ("id\ts1\ts2\na\t1.200\t35\n", ["thousands separators"]),
        ("id,s1\na,1_2\n", ["a / s1: 1_2"]),
        ("id,s1,s2\na,1,12%\nb,2,88%\n", ["a / s2: 12%"]),
        ("id,s1,s2\na,1,NA\nb,2,NA\n", ["a / s2: NA"]),
        ("OTU1,10,20\nOTU2,3,4\n", ["no header", "'OTU1'"]),
        ("d__A\t10\t20\nd__A|p__B\t3\t4\n", ["no header"]),
        ("id,a,b,c,alle\nw,1,2,3,6\nx,1,0,0,1\ny,0,5,0,5\nz,2,2,2,6\n", ["'alle'", "sum of the others"]),
        ("name\ttaxID\tnumReads\tabundance\nA\t2\t30\t1\n", ["'numReads'", "not samples"]),
        ("name,rank,s\nA,genus,3\nA b,species,3\n", ["several ranks"]),
        ("%\tx\tname\n99.5\t3\tA\n0.5\t1\tB\n", ["measurements", "'99.5'"]),
        ("sample-id,site,sex,age\ns,gut,f,40\n", ["'age'", "may be metadata"]),
        ("OTU,Sample,Abundance,age\na,s,3,40\n", ["Pivot"]),
        (",k__A;p__B,k__A;p__C,age\ns,1,2,40\n", ["lineages, apart from 'age'"]),
        (
            encode_rows(build_rows(index_by_lineage(accumulate_clades(simulate_counts(0))), "taxon")),
            ["count twice", "clade_name"],
        ),
        ("label\tGroup\tnumOtus\tOtu1\n0.03\ta\t1\t5\n0.05\ta\t1\t5\n", ["several distances", "'0.05'"]),
        ("#Compressed Format: x\nRepresentative_Sequence\ttotal\ta\nseq\t6\t1,6\n", ["compress=f"]),
        ("100\t900\t0\tP\t1\tA\n50\t400\t400\tC\t2\t  B\n", ["400 reads", "Rows are missing"]),
        ("100\t900\t0\tP\t1\tA\n100\t900\t900\tC\t2\tB\n", ["indentation"]),
        ("taxonomy_id\ts\n2\t100000000\n1239\t100000000\n", ["MetaPhlAn", "own files"]),
    ],
)
def test_ambiguous_files_are_rejected(write_file, text, messages):
    with assert_input_error(*messages):
        read_abundances(write_file(text))


def test_gene_tables_are_read_or_rejected(write_file):
    assert read_gene_content(write_file("1,0,2\n0,1,1\n")).loc["taxon2"].to_dict() == {
        "gene1": 0,
        "gene2": 1,
        "gene3": 1,
    }
    assert read_gene_content(write_file("id,K1,Remarks\na,2,draft\n")).to_dict() == {"K1": {"a": 2}}
    with assert_input_error("table of samples", "'s1'"):
        read_gene_content(write_file("id,s1,taxonomy\na,2,k__A\n"))
    with assert_input_error("looks like IDs"):
        read_gene_content(write_file("401,0,2\n37,1,1\n555,1,1\n90,0,0\n"))


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize(
    "text",
    [
        "# My biomes\n# version 2\nparent|child\nroot|Host\nHost|Gut\nroot|Soil\n",
        "Biomes, revised\nBy the lab\n\nChild|Remarks|Parent\nHost|alive|root\nGut||Host\nSoil||root\n# the end\n",
        "parent|child\n|root\nroot|Host\n# a note\nHost|Gut\nroot|Soil\n",
        "# One\n# Two\n# Three\npath|samples\nroot:Host:Gut|3\nroot:Soil|4\n",
        "One\nTwo\nThree\nroot:Host:Gut|3\nroot:Soil|4\n",
    ],
)
def test_ontology_ignores_titles_and_comments(write_file, text, separator):
    paths = read_ontology(write_file(text.replace("|", separator))).paths
    assert list(paths) == ["root", "root:Host", "root:Soil", "root:Host:Gut"]


def test_invalid_edge_lists_are_rejected(write_file):
    with assert_input_error("Lines '4'", "notes"):
        read_ontology(write_file("parent,child\nroot,A\nA,B\nChecked in May\n"))
    with assert_input_error("'n33'", "32 layers"):
        read_ontology(write_file("parent,child\n" + "".join(f"n{index},n{index + 1}\n" for index in range(20_000))))
