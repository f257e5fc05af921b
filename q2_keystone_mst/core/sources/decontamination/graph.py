"""A batch as a bipartite graph of rows and features, in tensors."""

from typing import NamedTuple

import torch

from ...compute import CPU, to_tensor
from .batch import Batch
from .observed_statistics import ObservedStatistics


class Graph(NamedTuple):
    """One batch, or several with no edge between them. Its edges are the entries.

    Attributes
    ----------
    batch_count : int
    entry_rows, entry_features : Tensor of shape (n_entries,)
        The ends of each edge.
    row_batches, feature_batches : Tensor of shape (n_rows,) and (n_features,)
        The index of each node's batch.
    nearest_samples : Tensor of shape (n_rows,)
        The row of the most similar sample.
    abundances : Tensor of shape (n_entries,)
        Relative abundances.
    is_control, depths, row_weights, log_concentrations : Tensor of shape (n_rows,)
        `log_concentrations` are centred, and 0 where they are missing.
    initial_fractions : Tensor of shape (n_entries,)
        The starting estimate of each entry's contaminant fraction.
    entry_inputs, row_inputs, feature_inputs : Tensor of shape (n, n_inputs)
        Statistics, on scales near 1.
    """

    batch_count: int
    entry_rows: torch.Tensor
    entry_features: torch.Tensor
    row_batches: torch.Tensor
    feature_batches: torch.Tensor
    nearest_samples: torch.Tensor
    abundances: torch.Tensor
    is_control: torch.Tensor
    depths: torch.Tensor
    row_weights: torch.Tensor
    log_concentrations: torch.Tensor
    initial_fractions: torch.Tensor
    entry_inputs: torch.Tensor
    row_inputs: torch.Tensor
    feature_inputs: torch.Tensor


def build_graph(batch: Batch) -> Graph:
    """Build the graph of a block with at least one sample and one control, and no feature that all rows lack."""
    statistics = ObservedStatistics(batch)
    rows, features = statistics.entries
    row_count, feature_count = batch.counts.shape
    return Graph(
        batch_count=1,
        entry_rows=torch.as_tensor(rows).long(),
        entry_features=torch.as_tensor(features).long(),
        row_batches=torch.zeros(row_count).long(),
        feature_batches=torch.zeros(feature_count).long(),
        nearest_samples=torch.as_tensor(statistics.nearest_samples),
        abundances=to_tensor(statistics.abundances[rows, features], CPU),
        is_control=to_tensor(batch.is_control, CPU),
        depths=to_tensor(batch.depths, CPU),
        row_weights=to_tensor(statistics.row_weights, CPU),
        log_concentrations=to_tensor(statistics.log_concentrations, CPU),
        initial_fractions=to_tensor(statistics.compute_initial_fractions(), CPU),
        entry_inputs=to_tensor(statistics.compute_entry_inputs(), CPU),
        row_inputs=to_tensor(statistics.compute_row_inputs(), CPU),
        feature_inputs=to_tensor(statistics.compute_feature_inputs(), CPU),
    )


def join_graphs(graphs: list[Graph]) -> Graph:
    """Join the graphs of single batches into one, in which the network treats each independently."""
    shifted = []
    row_offset = feature_offset = 0
    for index, graph in enumerate(graphs):
        shifted.append(
            graph._replace(
                entry_rows=graph.entry_rows + row_offset,
                entry_features=graph.entry_features + feature_offset,
                row_batches=graph.row_batches + index,
                feature_batches=graph.feature_batches + index,
                nearest_samples=graph.nearest_samples + row_offset,
            )
        )
        row_offset += len(graph.row_batches)
        feature_offset += len(graph.feature_batches)
    return Graph(len(graphs), *map(torch.cat, list(zip(*shifted))[1:]))
