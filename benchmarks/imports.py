"""The time to import a file, as a function of its row count."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import qiime2

from q2_keystone_mst.core.stats.randomness import create_rng

from .measure import measure_best_time

_SAMPLE_COUNT = 50


def _simulate_counts(feature_ids: list[str]) -> pd.DataFrame:
    return pd.DataFrame(create_rng(0).poisson(3, (len(feature_ids), _SAMPLE_COUNT)), feature_ids).add_prefix("s")


def _build_lineages(count: int, separator: str) -> list[str]:
    return [separator.join(["d__A", f"p__B{row // 100}", f"g__C{row // 10}", f"s__D{row}"]) for row in range(count)]


def _format_plain_table(row_count: int) -> str:
    counts = _simulate_counts([f"OTU{row}" for row in range(row_count)])
    return counts.assign(taxonomy=_build_lineages(row_count, ";")).to_csv(index_label="id")


def _format_metaphlan_table(row_count: int) -> str:
    species = _simulate_counts(_build_lineages(row_count, "|"))
    clades = [species.groupby(species.index.str.rsplit("|", n=height).str[0]).sum() for height in (3, 2, 1)]
    return pd.concat([*clades, species]).to_csv(sep="\t", index_label="clade_name")


def _format_kraken_report(row_count: int) -> str:
    lines = [f"100\t{row_count}\t0\tD\t2\tA"]
    for row in range(row_count):
        if row % 10 == 0:
            lines.append(f"1\t10\t0\tG\t3\t  C{row}")
        lines.append(f"1\t1\t1\tS\t4\t    D{row}")
    return "\n".join(lines)


def _format_mothur_table(otu_count: int) -> str:
    counts = _simulate_counts([f"Otu{index}" for index in range(otu_count)]).T.reset_index(names="Group")
    leading_columns = pd.DataFrame({"label": 0.03, "numOtus": otu_count}, counts.index)
    return pd.concat([leading_columns, counts], axis=1).to_csv(sep="\t", index=False)


def _format_gene_content(row_count: int) -> str:
    return _simulate_counts(_build_lineages(row_count, ";")).to_csv(sep="\t")


def time_imports() -> pd.DataFrame:
    """Time imports of 50 samples through the Python API, in seconds, best of two. A Kraken report has one sample."""
    table_type = "FeatureTable[Frequency]", "AbundanceTableFormat"
    cases = {
        "plain, with lineages": (_format_plain_table, *table_type),
        "MetaPhlAn": (_format_metaphlan_table, *table_type),
        "Kraken report": (_format_kraken_report, *table_type),
        "mothur shared": (_format_mothur_table, *table_type),
        "gene content": (_format_gene_content, "GeneContent", None),
    }
    result = pd.DataFrame(index=list(cases))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "input.txt"
        for name, (format_file, semantic_type, view_type) in cases.items():
            for row_count in (10_000, 100_000):
                path.write_text(format_file(row_count))
                seconds = measure_best_time(2, qiime2.Artifact.import_data, semantic_type, str(path), view_type)
                result.loc[name, f"{row_count:,} rows"] = seconds
    return result.assign(ratio=result.iloc[:, 1] / result.iloc[:, 0])


SIMULATED = [time_imports]
REAL: list[Callable] = []
