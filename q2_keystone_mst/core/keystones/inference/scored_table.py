"""The communities that keystone scores were computed on."""

from __future__ import annotations

import pandas as pd

from ...data.tables import Table
from ...errors import InputError, format_ids
from ..communities import Communities
from ..scoring.results import Keystoneness

_UNSCORED_FEATURE = "UNCLASSIFIED"  # never a scored taxon's ID
_MIN_UNSCORED_ABUNDANCE = 1e-5  # a smaller remainder is rounding in the stored abundances


def rebuild_communities(keystoneness: Keystoneness, table: Table | None = None) -> Communities:
    """Reconstruct the communities that were scored.

    Parameters
    ----------
    keystoneness : Keystoneness
    table : Table, optional
        The table that was scored. By default, the abundances in `keystoneness`, with the unscored taxa pooled.

    Returns
    -------
    Communities
        In synthetic communities a scored taxon was inoculated, even if its abundance is 0.
    """
    scored = keystoneness.scores.pivot(index="sample_id", columns="feature_id", values="abundance")
    if table is None:
        remainder = 1 - scored.sum(axis=1)
        remainder = remainder.where(remainder > _MIN_UNSCORED_ABUNDANCE, 0)
        table = Table.from_frame(scored.fillna(0).assign(**{_UNSCORED_FEATURE: remainder}))
    else:
        table.check_orientation(samples=scored.index)
        _check_scored_ids(scored, table)
        table = table.select_samples(scored.index)
    if not any(fit.designed for fit in keystoneness.summary.fits.values()):
        return Communities.from_table(table)
    inoculated = scored.notna().astype(float).add(table.to_frame(), fill_value=0)
    return Communities.from_table(table, Table.from_frame(inoculated))


def _check_scored_ids(scored: pd.DataFrame, table: Table) -> None:
    detected = scored.columns[(scored > 0).any()]
    for noun, ids, available in (("samples", scored.index, table.samples), ("features", detected, table.features)):
        if len(missing := ids.difference(available)):
            raise InputError(
                f"The scored {noun} {format_ids(missing)} are not in `table`, which has {format_ids(available, 3)}. "
                "Give the table that was scored."
            )
