"""The report on an ontology, and the node labels that all source reports use."""

import numpy as np
import pandas as pd

from ...core.errors import format_count
from ...core.sources.ontology.tree import Ontology, get_node_name, get_parent_path
from ..colors import get_biome_colors
from ..page import Report
from ..panels import Chart


def get_node_labels(ontology: Ontology) -> pd.Series:
    """Label each node with the shortest suffix of its path that is unique.

    Parameters
    ----------
    ontology : Ontology

    Returns
    -------
    Series of shape (n_nodes,)
        Labels by path. "Unknown" and "Other" are reserved, so nodes of those names also get a longer suffix.
    """
    segments = ontology.paths.str.split(":")
    suffix_lengths = pd.Series(1, ontology.paths)
    while True:
        suffixes = [" › ".join(names[-length:]) for names, length in zip(segments, suffix_lengths)]
        labels = pd.Series(suffixes, ontology.paths)
        is_ambiguous = labels.duplicated(keep=False) | labels.isin(["Unknown", "Other"])
        must_extend = is_ambiguous & (suffix_lengths < ontology.layers)
        if not must_extend.any():
            return labels
        suffix_lengths += must_extend


def build_ontology_report(ontology: Ontology, biomes: pd.Series | None) -> Report:
    """Build the report on a biome ontology.

    Parameters
    ----------
    ontology : Ontology
    biomes : Series of shape (n_samples,) or None
        Biome labels, to count the samples under each node.

    Returns
    -------
    Report
    """
    summary = f"{format_count(len(ontology) - 1, 'biome')} in {ontology.depth} layers, counting the root as layer 1."
    report = Report("Biome ontology", summary)
    report.metrics = [(f"{ontology.is_leaf.sum():,}", "biomes with none below them")]
    table = pd.DataFrame({"Biome": ontology.paths.map(get_node_name), "Layer": ontology.layers, "Path": ontology.paths})
    # Nodes are sized by leaf count, so that biomes with few samples stay legible.
    leaf_counts = ontology.is_leaf @ ontology.ancestry.astype(int)
    tree = table.assign(Parent=ontology.paths.map(get_parent_path), Leaves=leaf_counts)
    tree["Colour"] = get_biome_colors(ontology)
    caption = "Layers run from left to right. Click a biome to zoom in on it."
    if biomes is not None:
        caption += " Numbers count the samples at or under it."
        nodes = ontology.find_nodes(biomes.dropna())
        table["Samples"] = tree["Samples"] = ontology.ancestry[nodes].sum(axis=0)
        table["Labelled here"] = np.bincount(nodes, minlength=len(ontology))
        report.metrics.append((f"{len(nodes):,}", "labelled samples"))
        report.metrics.append((f"{(table['Samples'] == 0).sum():,}", "biomes with no sample"))
        if unlabeled_count := biomes.isna().sum():
            report.notes.append(f"Samples with no label, which are not counted: {unlabeled_count:,}.")
    report.add_panel("The tree", caption, tree, Chart("icicle"), export=True)
    report.add_panel("Biomes", "A biome can be named by its path, or by its name if no other has it.", table)
    return report
