"""Gene copy numbers by taxon, and the fraction of each sample that they cover."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import sparse

from ...data.lineages import normalize_spaces
from ...data.tables import Table, build_alignment_matrix, sum_columns
from ...errors import InputError, check_ids_present, check_unique_ids, format_count, format_ids
from ..communities import Communities


def check_gene_content(copy_numbers: pd.DataFrame) -> None:
    """Raise unless `copy_numbers` (n_taxa, n_genes) has unique IDs and finite, non-negative values."""
    if copy_numbers.empty:
        raise InputError(
            "The gene content has no taxa or no genes. Give a row for each taxon and a column for each gene."
        )
    check_unique_ids(copy_numbers.index, "taxa of the gene content")
    check_unique_ids(copy_numbers.columns, "genes")
    values = copy_numbers.to_numpy(float)
    is_invalid = ~(np.isfinite(values) & (values >= 0))
    if is_invalid.any():
        taxa = format_ids(copy_numbers.index[is_invalid.any(axis=1)])
        genes = format_ids(copy_numbers.columns[is_invalid.any(axis=0)])
        raise InputError(
            f"Gene copy numbers are blank, negative or infinite for taxa {taxa} and genes {genes}. Write 0 for a gene "
            "that a taxon lacks, and leave out taxa whose genes are unknown."
        )


class GeneContent:
    """Copy numbers (n_taxa, n_genes), joined to communities by feature ID.

    Attributes
    ----------
    genes : Index of shape (n_genes,)
    coverage : Series of shape (n_samples,)
        The relative abundance of the taxa that have a record.
    covered : Series of shape (n_samples,)
        Whether that reaches `min_coverage`.
    """

    def __init__(self, copy_numbers: pd.DataFrame, communities: Communities, min_coverage: float) -> None:
        # Importing a table normalizes the spaces in its feature IDs, and importing gene content does not.
        feature_ids = {normalize_spaces(name): name for name in communities.features.difference(copy_numbers.index)}
        copy_numbers = copy_numbers.rename(index=lambda name: feature_ids.pop(normalize_spaces(name), name))
        _check_orientation(copy_numbers, communities)
        self.genes = copy_numbers.columns.sort_values()
        matrix = sparse.csr_matrix(copy_numbers[self.genes].to_numpy(np.float32))
        has_record = matrix.getnnz(axis=1) > 0  # a row of zeros means that no genes were predicted
        self._taxa = copy_numbers.index[has_record]
        self._copy_numbers = matrix[has_record]
        table = communities.table
        coverage = table.relative_abundances @ table.features.isin(self._taxa)
        self.coverage = pd.Series(coverage, table.samples).clip(upper=1)
        self.covered = (self.coverage >= min_coverage - 1e-9) & (self.coverage > 0)
        if self.covered.mean() < 0.5:
            uncovered = table.samples[~self.covered]
            raise InputError(
                f"In {len(uncovered):,} of {format_count(table, 'sample')} ({format_ids(uncovered)}) taxa with a gene "
                f"record make up less than {min_coverage:.0%} of the reads (median {self.coverage.median():.0%}), "
                "too little for a functional profile. Features with no record: "
                f"{format_ids(table.features.difference(self._taxa))}. Predict genes for them, or lower `min_coverage`."
            )

    def get_copy_numbers(self, features: pd.Index) -> sparse.csr_matrix:
        """Return a matrix (len(features), n_genes), with zeros for a feature that has no record."""
        return build_alignment_matrix(features, self._taxa) @ self._copy_numbers


def _check_orientation(copy_numbers: pd.DataFrame, communities: Communities) -> None:
    matched_row_count = communities.features.isin(copy_numbers.index).sum()
    if communities.features.isin(copy_numbers.columns).sum() > matched_row_count:
        raise InputError(
            "The gene content is transposed: the table's features are its columns "
            f"({format_ids(copy_numbers.columns, 3)}). Import it again with taxa as rows and genes as columns."
        )
    if matched_row_count:
        return
    if communities.samples.isin([*copy_numbers.columns, *copy_numbers.index]).any():
        raise InputError(
            "The gene content holds the table's sample IDs, so it is a genes-by-samples table such as PICRUSt2's "
            "pred_metagenome_unstrat.tsv. Import copy numbers by taxon instead, such as KO_predicted.tsv.gz."
        )
    remedy = "Use gene content made for these features. If the table was collapsed, run `collapse-gene-content`."
    check_ids_present(communities.features, copy_numbers.index, "feature", "the gene content", remedy)


def collapse_gene_content(
    copy_numbers: pd.DataFrame, taxonomy: pd.Series, level: int, table: Table | None
) -> pd.DataFrame:
    """Average copy numbers by lineage, under the IDs that `qiime taxa collapse` gives.

    Parameters
    ----------
    copy_numbers : DataFrame of shape (n_taxa, n_genes)
    taxonomy : Series
        Lineage by feature ID.
    level : int
        The number of ranks to keep.
    table : Table, optional
        If given, taxa are weighted by their total abundance in it.

    Returns
    -------
    DataFrame of shape (n_lineages, n_genes)
    """
    weights = pd.Series(1.0, copy_numbers.index[copy_numbers.to_numpy().any(axis=1)])
    if table is not None:
        if not weights.index.isin(table.features).any():
            remedy = "Give the table before collapsing."
            check_ids_present(table.features, weights.index, "feature", "the gene content", remedy)
        weights = pd.Series(sum_columns(table.values), table.features)[weights.index.intersection(table.features)]
    check_ids_present(weights.index, taxonomy.index, "feature", "the taxonomy")
    ranks = taxonomy.map(lambda lineage: [name.strip() for name in lineage.split(";")])
    depth = ranks.map(len).max()
    if level > depth:
        raise InputError(f"Level {level} is deeper than the taxonomy's {depth} levels. Choose {depth} or less.")
    lineages = ranks[weights.index].map(lambda names: ";".join((names + ["__"] * level)[:level]))
    sums = copy_numbers.loc[weights.index].mul(weights, axis=0).groupby(lineages).sum()
    return sums.div(weights.groupby(lineages).sum(), axis=0).rename_axis(copy_numbers.index.name)
