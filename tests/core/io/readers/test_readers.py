import random

import numpy as np
import pandas as pd
import pytest

from benchmarks import datasets
from q2_keystone_mst.core.errors import InputError
from q2_keystone_mst.core.io.readers.formats import read_abundances, read_dki_matrix, read_sample_files
from q2_keystone_mst.core.io.readers.gene_tables import read_gene_content
from q2_keystone_mst.core.sources.ontology.files import read_ontology
from tests.helpers import assert_input_error, requires_data

from .file_variants import VARIANTS

CLASSIC = [["#OTU ID", "001", "1", "taxonomy"], ["NA", "1", "0", "k__A; p__B, c"], ["1e3", "2.5", "4", "k__A; p__Ü"]]
MGNIFY = [["#SampleID", "s1"], ["sk__A;k__;p__B", "3"], ["sk__A", "1"]]
CUMULATIVE = [
    ["clade_name", "NCBI_tax_id", "s1"],
    ["k__A", "2", "100"],
    ["k__A|p__B", "2|1", "70"],
    ["k__A|p__B|g__C", "2|1|4", "70"],
]
GENES = [
    ["sequence", "K00001", "K00002", "metadata_NSTI", "closest_reference_genome"],
    ["001", "1", "0", "0.1", "GCF"],
    ["1", "2", "3", "0.2", "GCA"],
]
BIOMES = [["Microbiome", "Sample size"], ["root > Host-associated > Gut, lower", "3"], ["root > Soil (dry)", "5"]]
READERS = {
    "classic": (
        CLASSIC,
        lambda path: (read_abundances(path).values.to_dict(), read_abundances(path).lineages.tolist()),
    ),
    "mgnify": (MGNIFY, lambda path: read_abundances(path).values.to_dict()),
    "cumulative": (CUMULATIVE, lambda path: read_abundances(path).values.to_dict()),
    "matrix": ([["0.5", "0.25", "1"], ["0.5", "0.75", "0"]], lambda path: read_dki_matrix(path).values.to_dict()),
    "genes": (GENES, lambda path: read_gene_content(path).to_dict()),
    "biomes": (BIOMES, lambda path: list(read_ontology(path).paths)),
}
EXPECTED = {
    "classic": ({"001": {"NA": 1, "1e3": 2.5}, "1": {"NA": 0, "1e3": 4}}, ["k__A; p__B, c", "k__A; p__Ü"]),
    "mgnify": {"s1": {"sk__A;k__;p__B": 3, "sk__A": 1}},
    "cumulative": {"s1": {"k__A": 30, "k__A|p__B|g__C": 70}},
    "matrix": {
        "sample1": {"taxon1": 0.5, "taxon2": 0.5},
        "sample2": {"taxon1": 0.25, "taxon2": 0.75},
        "sample3": {"taxon1": 1, "taxon2": 0},
    },
    "genes": {"K00001": {"001": 1, "1": 2}, "K00002": {"001": 0, "1": 3}},
    "biomes": ["root", "root:Host-associated", "root:Soil (dry)", "root:Host-associated:Gut, lower"],
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", READERS)
def test_file_variants_give_the_same_result(write_file, kind, variant):
    rows, read = READERS[kind]
    assert read(write_file(VARIANTS[variant](rows))) == EXPECTED[kind]


def test_samples_as_rows_and_headers_as_r_writes_them(write_file):
    expected = {"s1": {"a": 1, "b": 2}, "s2": {"a": 3, "b": 4}}
    for text in (
        "sample-id,a,b\ns1,1,2\ns2,3,4\n",
        "s1\ts2\na\t1\t3\nb\t2\t4\n",
        ",s1,s2\na,1,3\nb,2,4",
        "s1;Feature ID;s2\n1,0;a;3\n2;b;4,00",
    ):
        assert read_abundances(write_file(text)).values.to_dict() == expected


def test_otu_files_are_joined_by_lineage(write_file):
    first = write_file(
        "# Constructed from biom file\n#OTU ID\tr1\ttaxonomy\n7\t1\tk__A; p__B\n8\t2\tk__A; p__B\n", "a.tsv"
    )
    second = write_file("# OTU ID\tr2\ttaxonomy\n7\t5\tk__A; p__C\n", "b.tsv")
    assert read_sample_files([first, second]).values.to_dict() == {
        "r1": {"k__A; p__B": 3, "k__A; p__C": 0},
        "r2": {"k__A; p__B": 0, "k__A; p__C": 5},
    }


@pytest.mark.parametrize(
    "text",
    [
        "root:A-1:B (x)\nroot:C d",
        "My biomes\nroot > A-1 > B (x)\nroot > C d\n",
        "Biome\nA-1:B (x)\nC d\n",
        "\nlayer_0\nroot\n\nlayer_1\nroot-A-1\nroot-C d\n\nlayer_2\nroot-A-1-B (x)\n",
        "(('B (x)')A-1,'C d')root;",
        "parent,child\nroot,A-1\nA-1,B (x)\nroot,C d\n",
        ",Env,SampleID\n0,root:A-1:B (x),s1\n1,root:C d,s2\n2,root:C d,s3\n",
        "ECOSYSTEM PATH ID\tECOSYSTEM\tECOSYSTEM CATEGORY\n1\tA-1\tB (x)\n2\tC d\t\n",
    ],
)
def test_ontologies_as_tools_write_them(write_file, text):
    assert list(read_ontology(write_file(text)).paths) == ["root", "root:A-1", "root:C d", "root:A-1:B (x)"]


@pytest.mark.parametrize(
    ("read", "text", "messages"),
    [
        (read_abundances, "id;s1;s2\na;1,500;2\nb;3;4,250\n", ["a / s1: 1,500", "decimal point"]),
        (read_abundances, "id,s1,s2\na,1,\nb,3,-4\n", ["a / s2: blank", "b / s2: -4"]),
        (read_abundances, "id,s1,s1\na,1,2\n", ["'s1'", "more than once"]),
        (read_abundances, "0.5,0.2\n0.5,0.8\n", ["no header", "DKIMatrixFormat"]),
        (read_abundances, "id,s1\na,1\nTotal,1\n", ["'Total'", "twice"]),
        (read_abundances, "id,s1\nk__A,1\nk__A|p__B,5\n", ["'k__A'", "cumulative"]),
        (read_abundances, "id,s1\na,1\n".encode("utf-16"), ["UTF-8"]),
        (read_gene_content, "# Pathway\ts\nPWY-1\t3\nPWY-1|g__B.s__B_c\t3\n", ["HUMAnN", "PICRUSt2"]),
        (read_gene_content, "function\ts1\ts2\nK00001\t3\t4\n", ["transposed", "genes-by-samples"]),
        (read_ontology, "parent,child\nA,B\nB,A\n", ["cycle", "'A'"]),
        (read_ontology, "root:A\nroot:B\nroot:A\n", ["'root:A'", "more than once"]),
        (read_ontology, "root:A\nroot:B\nTotal\n", ["'Total'", "root"]),
        (read_ontology, "root:A::B\n", ["empty name"]),
        (read_ontology, "((A,B),C)root;", ["empty name"]),
    ],
)
def test_errors_name_the_invalid_input(write_file, read, text, messages):
    with assert_input_error(*messages):
        read(write_file(text))


@pytest.mark.parametrize("kind", READERS)
def test_fuzzed_files_are_read_or_rejected_but_never_crash(write_file, kind):
    rows, read = READERS[kind]
    rng = random.Random(0)
    outcomes = set()
    fragments = [
        b"\t",
        b"\n",
        b",",
        b";",
        b'"',
        b"|",
        b":",
        b"#",
        b"(",
        b")",
        b"root",
        b"-",
        b" > ",
        b"\xff",
        b"0",
        b"",
        b"\t\t\n",
    ]
    for _ in range(100):
        content = bytearray(rng.choice(list(VARIANTS.values()))(rows))
        for _ in range(rng.randint(1, 5)):
            index = rng.randrange(len(content) + 1)
            content[index : index + rng.choice([0, 1, 3, 40])] = rng.choice(fragments)
        try:
            read(write_file(bytes(content)))
            outcomes.add("read")
        except InputError:
            outcomes.add("rejected")
    assert outcomes == {"read", "rejected"}


@requires_data
def test_real_files():
    raw = datasets.DATA_ROOT / "raw"
    for name in (
        "ERP104075_taxonomy_abundances_SSU_v4.1.tsv",
        "expert_QueryCM_excerpt.tsv",
    ):
        np.testing.assert_allclose(read_abundances(raw / name).values, pd.read_csv(raw / name, sep="\t", index_col=0))
    np.testing.assert_allclose(read_abundances(raw / "metaphlan4-merged.txt").values.sum(), 100, atol=1e-3)
    with assert_input_error("412", "truncated"):
        read_abundances(raw / "SRP035536_taxonomy_abundances_SSU_v5.0.tsv")
    classic = read_abundances(raw / "qiime1-classic-otu-table.txt.gz")
    assert classic.values.shape[1] == 28 and classic.lineages.str.startswith("k__").all()
    assert list(read_sample_files([raw / "ERR1074236_FASTQ_otu.tsv", raw / "MGYS00002360-ERR441770.tsv"]).values) == [
        "ERR1074236",
        "ERR441770",
    ]
    assert len(read_gene_content(raw / "picrust2-KO_predicted.tsv.gz")) == 534
    for name in ("ordered_labels.txt", "sample_count_EBI_format.tsv"):
        assert read_ontology(raw / name).paths.str.match("root:Host.associated:Human").any()
    assert "root:CRC (stage II)" in read_ontology(raw / "expert_QueryMapper.csv").paths
    assert read_ontology(raw / "ordered_labels.txt").depth == 6
    for name in ("humann-pathabundance.tsv", "humann4-pathabundance.tsv"):
        with assert_input_error("HUMAnN"):
            read_gene_content(raw / name)


def test_a_hash_that_starts_like_a_huge_number_is_an_id(tmp_path):
    hashes = ["5e2476151592df4eab487c31aa93491b", "4e3140000000ab", "1e2147483648c"]
    (tmp_path / "genes.tsv").write_text("id\tK1\tK2\n" + "".join(f"{name}\t1\t2\n" for name in hashes))
    assert list(read_gene_content(tmp_path / "genes.tsv").index) == hashes
