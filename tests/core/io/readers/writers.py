"""Random counts, and writers that give their rows in each external format with the expected parsed table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

RANKS = ["domain", "phylum", "class", "order", "family", "genus", "species"]
STEM = "run7"  # file name without extension


@dataclass(frozen=True)
class FormatCase:
    rows: list[list]
    values: pd.DataFrame  # features by samples
    lineages: list[str] | None = None  # by feature, if they differ from the IDs


def simulate_counts(seed, taxa=12, samples=4):
    """Draw counts by lineage, which is a tuple of 2 to 7 names. Some lineages are the parents of others."""
    rng = np.random.default_rng(seed)
    lineages = {}
    while len(lineages) < taxa:
        digits = "".join(map(str, rng.integers(2 + taxa // 200, size=rng.integers(2, 8))))
        lineages[tuple(f"{RANKS[index].title()}{digits[: index + 1]}" for index in range(len(digits)))] = None
    counts = rng.integers(1, 3000, (taxa, samples)) * (rng.random((taxa, samples)) < 0.7)
    counts[:, 0] = np.maximum(counts[:, 0], 1)
    counts[0] += 1
    names = ["001", "1e3", *(f"s-{index}" for index in range(samples - 2))]
    return pd.DataFrame(counts, pd.Index(list(lineages), tupleize_cols=False), names)


def format_lineage(lineage, separator=";"):
    return separator.join(f"{rank[0]}__{name}" for rank, name in zip(RANKS, lineage))


def index_by_lineage(study, separator=";"):
    return study.set_axis([format_lineage(lineage, separator) for lineage in study.index])


def accumulate_clades(study):
    """Sum the counts of every clade, with parents before their children."""
    sums = {}
    for lineage, counts in zip(study.index, study.to_numpy()):
        for depth in range(1, len(lineage) + 1):
            sums[lineage[:depth]] = sums.get(lineage[:depth], 0) + counts
    clades = sorted(sums)
    return pd.DataFrame([sums[clade] for clade in clades], pd.Index(clades, tupleize_cols=False), study.columns)


def build_rows(frame, id_header, before=None, after=None):
    """Return a header and rows. `before` and `after` map headers to columns on either side of the values."""
    table = pd.concat([pd.DataFrame(columns, frame.index) for columns in (before or {}, frame, after or {})], axis=1)
    return [[id_header, *table.columns], *([name, *row] for name, row in zip(table.index, table.astype(object).values))]


def select_first_sample(frame):
    return frame.iloc[:, :1].set_axis([STEM], axis=1)


def index_by_number(study, template="OTU{}"):
    return study.set_axis([template.format(index + 1) for index in range(len(study))])


def index_by_sequence(study):
    return study.set_axis([f"{index:024b}".translate({48: "A", 49: "G"}) for index in range(len(study))])


def list_lineages(study):
    return list(index_by_lineage(study).index)


def build_rank_columns(study, missing="NA"):
    return {
        rank.title(): [(*names, *[missing] * 7)[index] for names in study.index] for index, rank in enumerate(RANKS)
    }


def to_percentages(study):
    return 100 * study / study.sum()


def write_mgnify_run(study):
    counts = select_first_sample(index_by_number(study, "{}"))
    after = {"taxonomy": list_lineages(study), "taxid": range(2, len(study) + 2)}
    rows = build_rows(counts.set_axis(["SSU"], axis=1).astype(float), "# OTU ID", after=after)
    return FormatCase([["# Constructed from biom file"], *rows], counts, list_lineages(study))


def write_metaphlan_2(study):
    header, *rows = build_rows(index_by_lineage(accumulate_clades(to_percentages(study)), "|"), "ID")
    return FormatCase(
        [header, ["#SampleID", *["Metaphlan2_Analysis"] * study.shape[1]], *rows],
        index_by_lineage(to_percentages(study), "|"),
    )


def write_metaphlan_profile(study, read_stats=False):
    clades = index_by_lineage(accumulate_clades(select_first_sample(to_percentages(study))), "|").set_axis(
        ["relative_abundance"], axis=1
    )
    comments = [["#mpa_vJan21"], ["#metaphlan a.fq,b.fq"], ["#9 reads processed"], ["#SampleID", "Metaphlan_Analysis"]]
    extra_columns = (
        {"coverage": 0.3, "estimated_number_of_reads_from_the_clade": 17} if read_stats else {"additional_species": ""}
    )
    taxids = {"clade_taxid" if read_stats else "NCBI_tax_id": "2|1239"}
    return FormatCase(
        [*comments, *build_rows(clades, "#clade_name", taxids, extra_columns)],
        index_by_lineage(select_first_sample(to_percentages(study)), "|"),
    )


def write_kraken_report(study, minimizers=()):
    clades = accumulate_clades(study).iloc[:, 0]
    direct_counts = dict(zip(study.index, study.iloc[:, 0]))
    total = study.iloc[:, 0].sum()
    rows = [["1.00", 50, 50, *minimizers, "U", 0, "unclassified"], ["99.00", total + 3, 3, *minimizers, "R", 1, "root"]]
    for index, (clade, reads) in enumerate(clades.items()):
        code = RANKS[len(clade) - 1][0].upper()
        indent = "  " * len(clade)
        direct = direct_counts.get(clade, 0)
        rows.append(
            [f"{100 * reads / total:6.2f}", reads, direct // 2, *minimizers, code, index + 2, indent + clade[-1]]
        )
        strain_reads = direct - direct // 2
        rows.append(
            ["0.10", strain_reads, strain_reads, *minimizers, code + "1", index + 9000, f"{indent}  a strain, or group"]
        )
    unassigned = pd.DataFrame({STEM: [50, 3]}, ["unclassified", "unassigned"])
    return FormatCase(rows, pd.concat([unassigned, index_by_lineage(select_first_sample(study))]))


def write_bracken(study, combined=False):
    counts = index_by_number(study if combined else select_first_sample(study), "Blautia sp. {}")
    before = {"taxonomy_id": range(len(study)), "taxonomy_lvl": "S"}
    if combined:
        columns = {
            f"{name}_{kind}": counts[name] * size for name in counts for kind, size in (("num", 1), ("frac", 0.1))
        }
    else:
        columns = {
            "kraken_assigned_reads": 1,
            "added_reads": 2,
            "new_est_reads": counts[STEM],
            "fraction_total_reads": 0.1,
        }
    rows = build_rows(pd.DataFrame(columns, counts.index), "name", before)
    return FormatCase(rows, counts, [f"g__Blautia;s__{name}" for name in counts.index])


def write_mothur_shared(study):
    rows = build_rows(index_by_number(study).T, "Group", {"numOtus": len(study)})
    return FormatCase(
        [["0.03" if index else "label", *row] for index, row in enumerate(rows)],
        index_by_number(study),
        [""] * len(study),
    )


def write_mothur_taxonomy(study, has_header=True):
    names = ["".join(f"{name}({90 + index});" for index, name in enumerate(lineage)) for lineage in study.index]
    empty = index_by_number(study).iloc[:, :0]
    rows = build_rows(empty, "OTU", {"Size": 12} if has_header else {}, {"Taxonomy": names})
    return FormatCase(rows[not has_header :], empty, list(map(";".join, study.index)))


def write_mothur_summary(study):
    rows = [["taxlevel", "rankID", "taxon", "daughterlevels", "total", *study], [0, 0, "Root", 1, 9, *study.sum()]]
    clades = accumulate_clades(study)
    rows += [[len(clade), "0.1.1", clade[-1], 1, sum(row), *row] for clade, row in zip(clades.index, clades.to_numpy())]
    return FormatCase(rows, study.set_axis(list(map(";".join, study.index))))


def write_taxpasta(study, shape):
    counts = index_by_number(select_first_sample(study) if shape == "single" else study, "{}")
    taxon_columns = {
        "name": [lineage[-1] for lineage in study.index],
        "rank": [RANKS[len(lineage) - 1] for lineage in study.index],
        "lineage": [";".join(("cellular organisms", *lineage)) for lineage in study.index],
        "id_lineage": "131567;2",
        "rank_lineage": [";".join(["no rank", *RANKS[: len(lineage)]]) for lineage in study.index],
    }
    header, *rows = build_rows(counts.rename(columns={STEM: "count"}), "taxonomy_id", taxon_columns)
    if shape == "long":
        rows = [[*row[:6], row[index], header[index]] for index in range(6, len(header)) for row in rows if row[index]]
        header = [*header[:6], "count", "sample"]
    return FormatCase([header, *rows], counts, list_lineages(study))


def build_case_without_lineages(rows, values):
    return FormatCase(rows, values, [""] * len(values))


WRITERS = {
    "generic": lambda study: build_case_without_lineages(
        build_rows(index_by_number(study), "id"), index_by_number(study)
    ),
    "remarks": lambda study: build_case_without_lineages(
        build_rows(
            index_by_number(study), "id", after={"Remarks": ["seen twice, 2", *[""] * (len(study) - 1)], "Who": "A. B."}
        ),
        index_by_number(study),
    ),
    "row numbers": lambda study: FormatCase(
        [[index or "", *row] for index, row in enumerate(build_rows(index_by_lineage(study), "Taxon"))],
        index_by_lineage(study),
    ),
    "lineages as columns": lambda study: FormatCase(build_rows(index_by_lineage(study).T, ""), index_by_lineage(study)),
    "qiime 1": lambda study: FormatCase(
        [
            ["# QIIME v1.2.1"],
            *build_rows(index_by_number(study, "{}"), "#OTU ID", after={"Consensus Lineage": list_lineages(study)}),
        ],
        index_by_number(study, "{}"),
        list_lineages(study),
    ),
    "ranks": lambda study: FormatCase(
        build_rows(index_by_number(study), "ASV", build_rank_columns(study)),
        index_by_number(study),
        list_lineages(study),
    ),
    "ranks alone": lambda study: FormatCase(
        [row[1:] for row in build_rows(index_by_number(study), "", build_rank_columns(study, ""))],
        index_by_lineage(study),
    ),
    "mgnify study": lambda study: FormatCase(build_rows(index_by_lineage(study), "#SampleID"), index_by_lineage(study)),
    "mgnify run": write_mgnify_run,
    "metaphlan 2": write_metaphlan_2,
    "metaphlan 3 merged": lambda study: FormatCase(
        [
            ["#mpa_v30"],
            *build_rows(
                index_by_lineage(accumulate_clades(to_percentages(study)), "|"), "clade_name", {"NCBI_tax_id": 2}
            ),
        ],
        index_by_lineage(to_percentages(study), "|"),
    ),
    "metaphlan profile": write_metaphlan_profile,
    "metaphlan read stats": lambda study: write_metaphlan_profile(study, read_stats=True),
    "metaphlan gtdb": lambda study: FormatCase(
        [
            ["#mpa_vJan21", "r207"],
            *build_rows(index_by_lineage(accumulate_clades(to_percentages(study))), "clade_name"),
        ],
        index_by_lineage(to_percentages(study)),
    ),
    "kraken report": write_kraken_report,
    "kraken minimizers": lambda study: write_kraken_report(study, (7, 5)),
    "kraken mpa": lambda study: FormatCase(
        build_rows(index_by_lineage(accumulate_clades(select_first_sample(study)), "|"), "")[1:],
        index_by_lineage(select_first_sample(study), "|"),
    ),
    "bracken": write_bracken,
    "bracken combined": lambda study: write_bracken(study, combined=True),
    "mothur shared": write_mothur_shared,
    "mothur count table": lambda study: build_case_without_lineages(
        build_rows(index_by_number(study), "Representative_Sequence", {"total": study.sum(axis=1).to_numpy()}),
        index_by_number(study),
    ),
    "mothur summary": write_mothur_summary,
    "mothur consensus": write_mothur_taxonomy,
    "mothur taxonomy": lambda study: write_mothur_taxonomy(study, has_header=False),
    "dada2": lambda study: build_case_without_lineages(
        build_rows(index_by_sequence(study).T, ""), index_by_sequence(study)
    ),
    "dada2 taxa": lambda study: FormatCase(
        build_rows(index_by_sequence(study).iloc[:, :0], "", build_rank_columns(study)),
        index_by_sequence(study).iloc[:, :0],
        list_lineages(study),
    ),
    "barplot": lambda study: FormatCase(
        build_rows(index_by_lineage(study).T, "index", after={"site": "gut", "day": 3}), index_by_lineage(study)
    ),
    **{
        f"taxpasta {shape}": lambda study, shape=shape: write_taxpasta(study, shape)
        for shape in ("single", "wide", "long")
    },
}
