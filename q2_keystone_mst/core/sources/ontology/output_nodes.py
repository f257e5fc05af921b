"""The outputs of a hierarchical softmax over an ontology."""

import numpy as np

from .tree import Ontology


def build_output_nodes(ontology: Ontology, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the softmax outputs: one for each edge on a path to a source, then one for each non-terminal source.

    Parameters
    ----------
    ontology : Ontology
    sources : ndarray of shape (n_sources,)
        Ontology nodes.

    Returns
    -------
    nodes : ndarray of shape (n_outputs,)
        The node that each output selects.
    parent_nodes : ndarray of shape (n_outputs,)
        The node whose softmax contains the output. It equals `nodes` for an output that stops at a source.
    """
    children = np.flatnonzero(ontology.ancestry[sources].any(axis=0))[1:]
    internal_sources = np.intersect1d(sources, ontology.parents[children])
    return np.r_[children, internal_sources], np.r_[ontology.parents[children], internal_sources]
