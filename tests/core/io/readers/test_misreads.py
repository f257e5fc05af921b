"""Files that have a plausible wrong reading give the right table or an error that names the cause."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from q2_keystone_mst.core.data.lineages import is_unassigned
from q2_keystone_mst.core.errors import InputError
from q2_keystone_mst.core.io.readers.formats import read_abundances, read_sample_files
from q2_keystone_mst.core.keystones.inference.ranking import rank_keystones
from q2_keystone_mst.core.sources.features.names import parse_taxon_names
from tests.helpers import assert_input_error, build_keystoneness

CASE_DIRECTORY = Path(__file__).parent / "cases"
GENERA = ["Blautia", "Dorea", "Alistipes", "Roseburia", "Prevotella", "Bacteroides"]
OTUS = [f"OTU{number}" for number in range(1, 7)]


def read_by_lineage(path):
    abundances = read_abundances(path)
    return dict(zip(abundances.lineages, abundances.values.iloc[:, 0]))


def format_kraken_report(*rows):
    """Each row is (clade reads, direct reads, rank code, name), and is the child of the previous one."""
    return "".join(
        f"1.00\t{clade_reads}\t{direct_reads}\t{code}\t{depth + 1}\t{'  ' * depth}{name}\n"
        for depth, (clade_reads, direct_reads, code, name) in enumerate(rows)
    )


def simulate_sample_rows(feature_names, scale="counts"):
    rng = np.random.default_rng(0)
    shape = 12, len(feature_names)
    counts = rng.integers(1, 900, shape) * (rng.random(shape) < 0.7)
    proportions = counts / counts.sum(axis=1, keepdims=True)
    values = {
        "counts": counts,
        "proportions": proportions.round(5),
        "filtered percentages": (proportions * rng.uniform(60, 90, (12, 1))).round(3),
        "rarefied": rng.multinomial(500, proportions),
    }[scale]
    return pd.DataFrame(values, pd.Index([f"s{index}" for index in range(12)], name="sample"), feature_names)


def add_metadata(table, names, append=False):
    """`group` is text, `bmi` and `Gewicht` are fractional, and the other columns are integers."""
    rng = np.random.default_rng(1)
    special = {"group": ["a", "b"] * 6, **dict.fromkeys(["bmi", "Gewicht"], rng.uniform(18, 35, 12).round(1))}
    metadata = pd.DataFrame({name: special.get(name, rng.integers(20, 70, 12)) for name in names}, table.index)
    return pd.concat([table, metadata] if append else [metadata, table], axis=1)


def test_ampliseq_confidences_are_not_samples():
    abundances = read_abundances(CASE_DIRECTORY / "ampliseq-confidences.tsv")
    assert abundances.values.loc["b2e1"].to_dict() == {"pond": 0.25, "well": 0.625}
    assert abundances.lineages["b2e1"] == "k__Bacteria;p__Bacillota;g__Dorea"


@pytest.mark.parametrize(
    "header",
    [
        "tax.Phylum,tax.Genus,boot.Phylum,boot.Genus",
        "Phylum,Genus,Genus score,RDP confidence",
        "Phylum,Genus,phylum_posterior,genus_posterior",
        "Phylum,Genus,genus_taxid,pident",
    ],
)
def test_classifier_statistics_are_not_samples(write_file, header):
    abundances = read_abundances(write_file(f"id,{header},Family_1,Class_1\na,Bacillota,Dorea,100,87,3,4\n"))
    assert abundances.values.to_dict() == {"Family_1": {"a": 3}, "Class_1": {"a": 4}}
    assert abundances.lineages["a"] == "p__Bacillota;g__Dorea"


def test_kraken_ranks_come_from_gtdb_prefixes():
    family = "d__Bacteria;p__Bacillota;c__Clostridia;o__Lachnospirales;f__Lachnospiraceae"
    assert read_by_lineage(CASE_DIRECTORY / "kraken-gtdb-index.txt") == {
        "unclassified": 100,
        f"{family};g__Blautia;s__Blautia obeum": 600,
        f"{family};g__Dorea;s__Dorea longicatena": 300,
    }


@pytest.mark.parametrize("code", ["D", "R1", "R2", "K", "-"])
@pytest.mark.parametrize("name", ["Bacteria", "d__Bacteria"])
def test_a_kraken_domain_may_have_any_rank_code(write_file, code, name):
    top_rows = [(10, 1, "R", "root"), (9, 0, "R1", "cellular organisms")]
    report = format_kraken_report(*top_rows, (9, 4, code, name), (5, 5, "P", "Bacillota"))
    assert read_by_lineage(write_file(report)) == {"unassigned": 1, "d__Bacteria": 4, "d__Bacteria;p__Bacillota": 5}


def test_the_genus_bacteria_is_not_a_domain(write_file):
    report = format_kraken_report((5, 0, "R2", "Eukaryota"), (5, 5, "G", "Bacteria"))
    assert read_by_lineage(write_file(report)) == {"d__Eukaryota;g__Bacteria": 5}


def test_a_kraken_index_without_ranks_keeps_its_hierarchy(write_file):
    rows = [(9, 0, "R", "root"), (9, 0, "R1", "Bacteria"), (9, 4, "R2", "Bacillota"), (5, 5, "R3", "Dorea")]
    expected = {"d__Bacteria;Bacillota": 4, "d__Bacteria;Bacillota;Dorea": 5}
    assert read_by_lineage(write_file(format_kraken_report(*rows))) == expected


@pytest.mark.parametrize("prefixes", [("d_", "p_"), ("k_", "p_"), ("", "")])
def test_the_first_row_of_an_mpa_report_is_not_a_header(write_file, prefixes):
    domain, phylum = prefixes
    text = (CASE_DIRECTORY / "bracken-mpa.txt").read_text().replace("d_", domain).replace("p_", phylum)
    assert read_by_lineage(write_file(text)) == {
        f"{domain}Bacteria": 100,
        f"{domain}Bacteria;{phylum}Bacillota": 500,
        f"{domain}Bacteria;{phylum}Bacteroidota": 300,
        f"{domain}Archaea": 50,
    }


@pytest.mark.parametrize("text", ["Blautia\t600\nDorea\t300\n", "Blautia obeum,600,20\nDorea,300,75\n"])
def test_taxon_names_without_a_header_are_rejected(write_file, text):
    with assert_input_error("no header", "'600'"):
        read_abundances(write_file(text))


@pytest.mark.parametrize("header", ["Genus,600,20", "Gattung,1,2", "SeqID,7,3"])
def test_samples_may_be_numbered(write_file, header):
    assert list(read_abundances(write_file(f"{header}\nDorea,300,75\n")).values) == header.split(",")[1:]


def test_epi2me_unclassified_reads_are_not_ranked_and_its_total_is_not_a_sample(write_file):
    expected = pd.read_csv(CASE_DIRECTORY / "epi2me.tsv", sep="\t", index_col=0)
    abundances = read_abundances(write_file(expected.assign(total=expected.sum(axis=1)).to_csv(sep="\t")))
    np.testing.assert_array_equal(abundances.values, expected)
    assert abundances.ignored_columns == ["total"]
    assert set(rank_keystones(build_keystoneness(abundances.values.T / 1e4)).index) == set(expected.index[:-1])
    assert parse_taxon_names(expected.index[0]) == parse_taxon_names(expected.index[0].replace("Bacteria_none;", ""))
    with assert_input_error("'total'", "twice"):
        read_abundances(write_file(expected.assign(total=expected.sum(axis=1) * 2).to_csv(sep="\t")))


def test_unassigned_lineages_name_no_taxon():
    unassigned = ["Unassigned;Other;Other", "unknown;unknown_unclassified;", "k__unclassified|p__unclassified"]
    unassigned += ["Unassigned;__;__", "NA;NA;NA", "k__; p__", "Root;Unclassified", "No blast hit", "UNCLASSIFIED"]
    taxa = ["Bacteria;Unknown;Unknown", "Unknown;Dorea", "Lachnospiraceae_unclassified", "NA", "Other", "k__A", "a_"]
    assert is_unassigned(pd.Index(unassigned + taxa)).tolist() == [True] * len(unassigned) + [False] * len(taxa)


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", " \u200b"])
def test_unicode_spaces_do_not_split_a_taxon(write_file, space):
    text = "name\ttaxonomy_id\ttaxonomy_lvl\tnew_est_reads\nBlautia obeum\t4\tS\t6\n"
    joined = read_sample_files([write_file(text, "a.tsv"), write_file(text.replace(" ", space), "b.tsv")])
    assert joined.values.T.to_dict() == {"g__Blautia;s__Blautia obeum": {"a": 6, "b": 6}}
    assert parse_taxon_names(f"g__Blautia;s__Candidatus{space}Blautia{space}obeum") == ("blautia", "blautia obeum")


@pytest.mark.parametrize(
    "measures",
    [
        {"kraken_assigned_reads": [5, 2], "added_reads": 1, "new_est_reads": [6, 3], "fraction_total_reads": 0.5},
        {"input_num": [6, 3], "input_frac": [0.67, 0.33]},
    ],
)
def test_bracken_tables_with_missing_or_renamed_columns(write_file, measures):
    names = ["Blautia obeum", "Dorea longicatena"]
    table = pd.DataFrame({"name": names, "taxonomy_id": [40, 88], "taxonomy_lvl": "S", **measures})
    for text, expected_ids in (
        (table.drop(columns="name").to_csv(index=False), ["40", "88"]),
        (table.drop(columns="taxonomy_id").to_csv(index=False), names),
        (table.drop(columns="taxonomy_lvl").to_csv(index=False), names),
        (table.rename(columns={"name": "Species"}).to_csv(index=False), names),
        (table.set_index("name").to_csv(index_label=False), names),
    ):
        assert read_abundances(write_file(text)).values.to_dict() == {"input": dict(zip(expected_ids, [6, 3]))}
    with assert_input_error("neither a 'name' nor a 'taxonomy_id'"):
        read_abundances(write_file(table.iloc[:, 2:].to_csv(index=False)))


@pytest.mark.parametrize("append", [False, True])
@pytest.mark.parametrize(
    ("features", "scale", "metadata"),
    [
        (OTUS, "counts", ["group", "age", "bmi"]),
        (OTUS, "counts", ["Alter"]),
        ([f"sp_{number}" for number in range(6)], "counts", ["Alter"]),
        (GENERA, "counts", ["age"]),
        (GENERA, "counts", ["Gewicht"]),
        (GENERA, "proportions", ["Alter", "Gewicht"]),
        (GENERA, "filtered percentages", ["Alter"]),
        (GENERA, "rarefied", ["Alter"]),
        (GENERA, "counts", ["group", "Alter"]),
        (GENERA, "counts", ["Alter", "group"]),
    ],
)
def test_numeric_metadata_is_not_read_as_taxa(write_file, features, scale, metadata, append):
    table = add_metadata(simulate_sample_rows(features, scale), metadata, append)
    with pytest.raises(InputError, match="may be metadata.*metadata file") as error:
        read_abundances(write_file(table.to_csv()))
    listed = str(error.value).partition("may be metadata")[0]
    assert [name for name in table if repr(name) in listed] == [name for name in metadata if name != "group"]


@pytest.mark.parametrize("first_header", ["", "id", "Patient"])
def test_numeric_metadata_is_rejected_under_any_first_header(write_file, first_header):
    table = add_metadata(simulate_sample_rows(OTUS), ["group", "Alter"])
    with assert_input_error("'Alter'", "may be metadata"):
        read_abundances(write_file(table.to_csv(index_label=first_header)))


@pytest.mark.parametrize("scale", ["counts", "proportions", "filtered percentages", "rarefied"])
@pytest.mark.parametrize("features", [[*OTUS, "Other"], [*GENERA, "Ruminococcus_1", "Ruminococcus_2", "uncultured"]])
@pytest.mark.parametrize("metadata", [[], ["group"]])
def test_sample_rows_without_numeric_metadata_are_read(write_file, scale, features, metadata):
    expected = simulate_sample_rows(features, scale)
    table = add_metadata(expected, metadata).assign(Total=expected.sum(axis=1))
    np.testing.assert_allclose(read_abundances(write_file(table.to_csv())).values.T, expected)


@pytest.mark.parametrize("path", sorted((CASE_DIRECTORY / "unsupported").iterdir()), ids=lambda path: path.name)
def test_unsupported_formats_are_rejected(path):
    with pytest.raises(InputError):
        read_abundances(path)


@pytest.mark.parametrize(
    ("text", "messages"),
    [
        ("d_Bacteria\tNaN\nd_Bacteria|p_Bacillota\t500\n", ["d_Bacteria / reads: NaN"]),
        ("d_Bacteria\t\nd_Bacteria|p_Bacillota\t500\nd_Archaea\t5\n", ["d_Bacteria / reads: blank"]),
        ("name\ttaxonomy_id\tnew_est_reads\nDorea\t4\t6.000\n", ["'6.000'", "thousands separators"]),
        ("pond,well,taxonomy\n70,3,k__A\n12,5,k__B\n", ["'pond'", "not IDs"]),
        ("OTU2,OTU1,sample\n7,3,a\n12,5,b\n", ["'OTU2'", "not IDs"]),
    ],
)
def test_ambiguous_cells_are_named(write_file, text, messages):
    with assert_input_error(*messages):
        read_abundances(write_file(text))


def test_one_semicolon_in_a_sample_id_does_not_transpose_the_table(write_file):
    assert list(read_abundances(write_file("sample,OTU1,OTU2\na;1,1,2\nb,3,4\nc,5,7\n")).values) == ["a;1", "b", "c"]


def test_an_id_column_takes_precedence_over_sequences(write_file):
    assert read_abundances(write_file("pond,sequence,ID\n3,ACGT,a1f0\n")).values.to_dict() == {"pond": {"a1f0": 3}}
