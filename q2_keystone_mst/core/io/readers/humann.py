"""Detection of HUMAnN's stratified tables, which contain neither taxon abundances nor copy numbers."""

import pandas as pd

from ...errors import InputError, format_ids


def check_not_humann(ids: pd.Index) -> None:
    """Raise InputError if a table's row `ids` are functions stratified by taxon."""
    if ids.str.match(r"(?![a-z]+__)[^|]+\|([gs]__|unclassified$)").any() and not ids.str.match("[a-z]+__").any():
        raise InputError(
            f"This is a HUMAnN stratified table ({format_ids(ids[ids.str.contains('|', regex=False)], 2)}). Its values "
            "are each taxon's abundance times its gene content in one sample, genes below the detection limit are "
            "absent, and some are assigned to no taxon. Neither taxon abundances nor copy numbers can be derived from "
            "it. Use the MetaPhlAn table for abundances, and PICRUSt2 or annotated genomes for gene content."
        )
