"""Sink tables matched to a source model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..data.lineages import get_lineages, get_taxon_labels
from ..data.tables import Table, get_optional_index
from ..errors import InputError, format_ids
from .config import DEFAULT_CONFIG, SourceConfig
from .features.encoder import FeatureMatching
from .model import SourceModel

MAX_PROPORTIONS = 100_000_000


@dataclass(frozen=True)
class Sinks:
    """A table whose features are matched to a model's columns."""

    model: SourceModel
    table: Table
    taxonomy: pd.Series | None
    matching: FeatureMatching
    config: SourceConfig = DEFAULT_CONFIG

    @cached_property
    def taxon_labels(self) -> pd.Categorical:
        """The name of each feature's lowest named taxon."""
        return pd.Categorical(get_taxon_labels(self.table.features, self.taxonomy))


def match_sinks(
    model: SourceModel,
    table: Table,
    taxonomy: pd.Series | None = None,
    match_ids: bool = True,
    min_matched: float = 0.2,
    config: SourceConfig = DEFAULT_CONFIG,
) -> Sinks:
    """Validate a sink table, and match its features to a model's columns.

    Parameters
    ----------
    model : SourceModel
    table : Table
    taxonomy : Series, optional
        Lineages by feature ID.
    match_ids : bool
        If False, match by lineage only.
    min_matched : float
        The minimum mean fraction of matched reads.
    config : SourceConfig

    Returns
    -------
    Sinks
    """
    table.check_orientation(features=get_optional_index(taxonomy))
    if len(table) * len(model.ontology) > MAX_PROPORTIONS:
        raise InputError(
            f"{len(table):,} samples by {len(model.ontology):,} biomes is over the limit of {MAX_PROPORTIONS:,} "
            f"proportions. Track at most {MAX_PROPORTIONS // len(model.ontology):,} samples at a time."
        )
    sinks = Sinks(model, table, taxonomy, model.encoder.match(table.features, taxonomy, match_ids), config)
    check_matched_fraction(sinks, min_matched)
    return sinks


def check_matched_fraction(sinks: Sinks, min_matched: float) -> None:
    """Raise `InputError` if the mean fraction of matched reads in `sinks` is below `min_matched`."""
    table = sinks.table
    encoder = sinks.model.encoder
    matched_fraction = table.sum_relative_abundances(sinks.matching.matched).mean()
    if matched_fraction >= min_matched:
        return
    table.check_orientation(features=encoder.features)
    abundances = table.compute_mean_abundances() * ~sinks.matching.matched
    unmatched = table.features[np.argsort(-abundances, kind="stable")[:3]]
    if not len(encoder.taxa):
        remedy = "The model has no lineages, so use its feature IDs, or fit it again with a `taxonomy`."
    elif not any(get_lineages(unmatched, sinks.taxonomy)):
        remedy = "Give the table's `taxonomy`, so that features can be matched by lineage."
    elif sinks.model.summary.is_reference:
        remedy = (
            "The reference model covers bacteria and archaea only, from 16S or shotgun data. For 18S, ITS, COI or "
            "viruses, train a model on labelled samples of that marker with `fit-source-model`."
        )
    else:
        remedy = "Check that the taxonomy is for the same marker gene and kind of organisms as the model's."
    raise InputError(
        f"Only {matched_fraction:.1%} of the table's reads match the model, under `min_matched` ({min_matched:.0%}). "
        f"The most abundant unmatched features are {format_ids(unmatched)}, and the model has "
        f"{encoder.format_examples()}. {remedy}"
    )
