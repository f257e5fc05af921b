"""The interaction network panel of the keystone report."""

import pandas as pd

from ...core.data.lineages import get_display_names
from ...core.data.wide_tables import UNNAMED, concatenate_strata
from ...core.errors import InputError, format_ids
from ..page import Report, select_and_rename_columns
from ..panels import Chart

_HEADINGS = {
    "Taxon": "Taxon",
    "Source": "Source",
    "Target": "Target",
    "effect": "Effect",
    "lower": "90% lower",
    "upper": "90% upper",
    "q_value": "q-value",
}
_MAX_EDGES = 25  # drawn on each side of a taxon


def add_network_panel(
    report: Report, edges: pd.DataFrame, rankings: dict[str, pd.DataFrame], names: pd.Series, taxonomy: pd.Series | None
) -> None:
    """Add the network of supported edges around a selectable taxon.

    Parameters
    ----------
    report : Report
    edges : DataFrame of shape (n_edges, n_columns)
        The result of `infer-interactions`.
    rankings : dict of str to DataFrame
        Each habitat's ranking, with a `Taxon` column. It orders the taxon menu.
    names : Series of shape (n_scored_taxa,)
        Display names by feature ID.
    taxonomy : Series of shape (n_features,) or None
        Lineages by feature ID, for the taxa that are not in `names`.
    """
    habitats = set(edges.get("habitat", [UNNAMED]))
    if len(edges) and not (habitats & set(rankings) and edges["source"].isin(names.index).any()):
        raise InputError(
            "`interactions` does not match `keystoneness`, which lacks its habitats or its taxa "
            f"({format_ids(edges['source'].unique(), 3)}). Pass interactions that were inferred with the same model."
        )
    supported = edges[edges["supported"] == "yes"]
    if supported.empty:
        report.notes.append("No taxon's effect on another is supported, so no network is drawn.")
        return
    taxa = pd.Index(supported["source"]).union(supported["target"]).unique()
    names = names.combine_first(get_display_names(taxa, taxonomy))
    supported = supported.assign(Source=supported["source"].map(names), Target=supported["target"].map(names))
    frames = {}
    for habitat, ranking in rankings.items():
        rows = supported if habitat == UNNAMED else supported[supported["habitat"] == habitat]
        rows = pd.concat([rows.assign(Taxon=rows[endpoint]) for endpoint in ("Source", "Target")])
        rows["rank"] = rows["Taxon"].map(ranking.set_index("Taxon")["rank"])
        rows = rows.sort_values(["rank", "Taxon", "effect"], ascending=[True, True, False])
        frames[habitat] = select_and_rename_columns(rows, _HEADINGS)
    caption = (
        "The supported edges around the chosen taxon. An effect is the change in the target's natural log abundance "
        "that the source's presence brings, beyond renormalisation. On observational data it need not be causal, and "
        "one between close relatives is often misassigned reads. "
        f"The {_MAX_EDGES} largest on each side are drawn, and the TSV has all."
    )
    empty_text = "No edge of this taxon is supported."
    chart = Chart("network", filters=["Habitat", "Taxon"], max_edges=_MAX_EDGES, empty_text=empty_text)
    report.add_panel("Who affects whom", caption, concatenate_strata(frames, "Habitat"), chart, export=True)
