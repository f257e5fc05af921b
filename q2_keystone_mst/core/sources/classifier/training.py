"""Training of the ontology-aware network."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from ...compute import show_progress, to_tensor
from ...errors import InputError
from ...io.model_files import Arrays
from ..config import SourceConfig
from ..ontology.output_nodes import build_output_nodes
from ..ontology.tree import Ontology
from .network import OntologyNetwork

_STEP_RANGE = (100, 3000)
_ID_DROPOUT_FRACTION = 0.25  # of each batch has its IDs masked, so that the network also works on lineages alone


@dataclass(frozen=True)
class TrainingSet:
    """Labelled network inputs.

    Attributes
    ----------
    inputs : csr_matrix of shape (n_samples, n_inputs)
    labels : ndarray of shape (n_samples,)
        Source indices.
    weights : ndarray of shape (n_samples,)
        Unnormalised sampling probabilities.
    taxon_input_count : int
        The number of leading inputs that are taxa. The rest are feature IDs.
    offsets : ndarray of shape (n_samples, n_sources), optional
        Added to the log probabilities in training only.
    """

    inputs: sparse.csr_matrix
    labels: np.ndarray
    weights: np.ndarray
    taxon_input_count: int
    offsets: np.ndarray | None = None


def compute_sample_weights(labels: np.ndarray, groups: np.ndarray, config: SourceConfig) -> np.ndarray:
    """Weight samples so that no large group or source dominates training.

    Parameters
    ----------
    labels, groups : ndarray of shape (n_samples,)
        Source and group indices.
    config : SourceConfig

    Returns
    -------
    ndarray of shape (n_samples,)
    """
    strata = np.unique(labels * (groups.max() + 1) + groups, return_inverse=True)[1]
    weights = 1 / np.maximum(np.bincount(strata)[strata], config.min_group_size)
    return weights / np.bincount(labels, weights)[labels] ** config.source_balance


def train_network(
    data: TrainingSet,
    ontology: Ontology,
    sources: np.ndarray,
    input_layer: Arrays,
    rng: np.random.Generator,
    config: SourceConfig,
    device: torch.device,
) -> OntologyNetwork:
    """Minimise the cross-entropy with AdamW, a one-cycle schedule and input dropout.

    Parameters
    ----------
    data : TrainingSet
    ontology : Ontology
    sources : ndarray of shape (n_sources,)
        Ontology nodes.
    input_layer : dict of str to ndarray
        Initial weights from `transfer_input_layer`. If it is empty, they are random.
    rng : Generator
    config : SourceConfig
    device : torch.device

    Returns
    -------
    OntologyNetwork
    """
    sample_count, input_count = data.inputs.shape
    hidden_units = len(input_layer["layers.0.bias"]) if input_layer else config.hidden_units
    widths = [input_count, hidden_units, len(build_output_nodes(ontology, sources)[0])]
    network = OntologyNetwork(ontology, sources, _initialize_weights(widths, rng) | input_layer).to(device)
    step_count = int(np.clip(config.steps_per_sqrt_sample * sample_count**0.5, *_STEP_RANGE))
    rate = config.learning_rate
    optimizer = torch.optim.AdamW(network.parameters(), rate, weight_decay=config.weight_decay, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, step_count, pct_start=0.1, cycle_momentum=False)
    # Shape (n_labels, n_sources): 0 where the source is the label or one of its descendants.
    log_mask = to_tensor(np.where(ontology.ancestry[np.ix_(sources, sources)].T, 0, -np.inf), device)
    # Only the reference has samples labelled with the root, which denotes no biome.
    is_internal = ~ontology.is_terminal(sources)
    exact_weights = to_tensor(np.where(sources == 0, 1, config.internal_node_loss_weight * is_internal), device)

    batches = rng.choice(sample_count, (step_count, config.batch_size), p=data.weights / data.weights.sum())
    for rows in show_progress(batches, "Training the network"):
        inputs = _apply_dropout(data.inputs[rows], config.input_dropout, rng)
        if data.taxon_input_count:
            inputs[: int(_ID_DROPOUT_FRACTION * len(rows)), data.taxon_input_count :] = 0
        log_probabilities = network(to_tensor(inputs, device))
        if data.offsets is not None:
            log_probabilities = (log_probabilities + to_tensor(data.offsets[rows], device)).log_softmax(1)
        labels = torch.as_tensor(data.labels[rows], device=device)
        # The first term accepts any source at or below the label, and the second only the label itself.
        exact_terms = log_probabilities.gather(1, labels[:, None])[:, 0]
        loss = -((log_probabilities + log_mask[labels]).logsumexp(1) + exact_weights[labels] * exact_terms).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
    if not all(weights.isfinite().all() for weights in network.parameters()):
        raise InputError("Training the network diverged on this table. Try another `seed`.")
    return network


def _initialize_weights(widths: list[int], rng: np.random.Generator) -> Arrays:
    """Draw torch's default uniform weights from `rng`, because all threads share torch's global generator."""
    weights = {}
    for index, (fan_in, fan_out) in enumerate(zip(widths, widths[1:])):
        weights[f"layers.{index}.weight"] = (rng.uniform(-1, 1, (fan_out, fan_in)) / fan_in**0.5).astype(np.float32)
        weights[f"layers.{index}.bias"] = np.zeros(fan_out, np.float32)
    return weights


def _apply_dropout(batch: sparse.csr_matrix, max_rate: float, rng: np.random.Generator) -> np.ndarray:
    """Zero each sample's inputs at a random rate, to simulate another taxonomy database or a lower depth."""
    rates = np.repeat(max_rate * rng.random(batch.shape[0], np.float32), np.diff(batch.indptr))
    batch.data *= rng.random(batch.nnz, np.float32) >= rates
    return batch.toarray()
