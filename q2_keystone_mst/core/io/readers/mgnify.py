"""MGnify's file for one run. Since version 5, the sample's header is the marker gene or the database."""

import re
from dataclasses import replace

from .abundances import Abundances
from .generic import read_feature_rows
from .sheet import Sheet, get_headers

_MARKER_HEADER = re.compile(r"(silva)?[sl]su(rrna)?|its(onedb)?|unite|pr2")


def read_mgnify_run(sheet: Sheet) -> Abundances | None:
    """Read a run's OTU table, or return None for another format."""
    table = sheet.find_table("otuid", "taxonomy")
    if table is None or not any(map(_MARKER_HEADER.fullmatch, get_headers(table))):
        return None
    table = table.loc[:, get_headers(table) != "taxid"]
    column_order = (get_headers(table) != "otuid").argsort(kind="stable")
    abundances = read_feature_rows(sheet, table.iloc[:, column_order])
    if abundances.values.shape[1] == 1:
        return replace(abundances, values=abundances.values.set_axis([sheet.stem], axis=1))
    return abundances
