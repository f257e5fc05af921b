"""Simulated sinks of known composition, mixed from real samples."""

import numpy as np
import pandas as pd
from scipy import sparse

from ..data.tables import Table, build_indicator_matrix, replace_nonzero_values
from ..errors import InputError, format_ids
from ..stats.groups import encode_sample_groups
from ..stats.randomness import create_rng
from .folds import generate_test_masks
from .ontology.tree import Ontology


def draw_mixture_weights(
    labels: np.ndarray, count: int, rng: np.random.Generator, max_source_count: int = 4, min_source_count: int = 2
) -> sparse.csr_matrix:
    """Draw mixtures of one sample from each of a few labels, with uniform Dirichlet weights.

    Parameters
    ----------
    labels : ndarray of shape (n_samples,)
    count : int
        The number of mixtures.
    rng : Generator
    max_source_count, min_source_count : int
        Inclusive bounds on the number of labels in a mixture.

    Returns
    -------
    csr_matrix of shape (count, n_samples)
    """
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    weights = sparse.lil_matrix((count, len(labels)))
    for row in range(count):
        source_count = rng.integers(min(min_source_count, len(members)), min(max_source_count, len(members)) + 1)
        samples = [rng.choice(members[label]) for label in rng.choice(len(members), source_count, replace=False)]
        weights[row, samples] = rng.dirichlet(np.ones(source_count))
    return weights.tocsr()


def draw_mixture_reads(table: Table, weights: sparse.csr_matrix, depth: int, rng: np.random.Generator) -> Table:
    """Draw multinomial read counts for mixtures of a table's samples.

    Parameters
    ----------
    table : Table
    weights : csr_matrix of shape (n_mixtures, n_samples)
    depth : int
        Reads in each mixture.
    rng : Generator

    Returns
    -------
    Table
        The mixtures, in the order of `weights`.
    """
    abundances = weights @ table.relative_abundances
    abundances.sort_indices()
    counts = [rng.multinomial(depth, row / row.sum()) for row in np.split(abundances.data, abundances.indptr[1:-1])]
    samples = [f"mixture{row + 1:0{len(str(len(counts)))}}" for row in range(len(counts))]
    values = replace_nonzero_values(abundances, np.concatenate(counts).astype(float))
    return Table.build(values, samples, table.features)


def compute_true_proportions(weights: sparse.csr_matrix, nodes: np.ndarray, ontology: Ontology) -> np.ndarray:
    """Sum mixture weights over each ontology node's samples.

    Parameters
    ----------
    weights : csr_matrix of shape (n_mixtures, n_samples)
    nodes : ndarray of shape (n_samples,)
        Each sample's label.
    ontology : Ontology

    Returns
    -------
    ndarray of shape (n_mixtures, n_nodes)
    """
    return ((weights @ build_indicator_matrix(nodes, len(ontology))) @ ontology.ancestry).clip(0, 1)


def simulate_mixtures(
    table: Table,
    ontology: Ontology,
    biomes: pd.Series,
    groups: pd.Series | None,
    mixture_count: int,
    max_source_count: int,
    depth: int,
    seed: int,
) -> tuple[Table, pd.DataFrame, Table]:
    """Hold out about a fifth of each biome's samples, and mix them.

    Parameters
    ----------
    table : Table
    ontology : Ontology
    biomes : Series
        Labels by sample ID. Only terminal labels are mixed, because their proportions are known at every layer.
    groups : Series or None
        Groups by sample ID, which are held out whole.
    mixture_count, max_source_count, depth, seed : int
        The number of mixtures, the maximum number of biomes in one, its read count, and the random seed.

    Returns
    -------
    mixtures : Table
    truth : DataFrame of shape (mixture_count, n_nodes)
    training_table : Table
        The samples that were not held out.
    """
    nodes = ontology.find_nodes(table.get_labels(biomes))
    rng = create_rng(seed, "mixtures")
    is_test = next(generate_test_masks(nodes, encode_sample_groups(table, groups), rng), np.zeros(len(table), bool))
    is_mixed = is_test & ontology.is_terminal(nodes)
    if len(mixed_nodes := np.unique(nodes[is_mixed])) < 2:
        raise InputError(
            "Mixing requires two or more biomes from which a sample can be held out, or a group if `groups` is given, "
            f"and found {format_ids(ontology.paths[mixed_nodes])}. Add samples, or omit `groups`."
        )
    components = table.take(is_mixed)
    weights = draw_mixture_weights(nodes[is_mixed], mixture_count, rng, max_source_count)
    mixtures = draw_mixture_reads(components, weights, depth, rng)
    truth = pd.DataFrame(compute_true_proportions(weights, nodes[is_mixed], ontology), mixtures.samples, ontology.paths)
    return mixtures, truth, table.take(~is_test)
