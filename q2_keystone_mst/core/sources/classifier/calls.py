"""Calibrated class probabilities, and biome calls at the deepest confident layer."""

import numpy as np
import pandas as pd
import torch

from ...compute import CPU
from ..results.contributions import SAMPLE_ID
from ..sinks import Sinks
from .network import Classifier
from .novelty import compute_log_likelihood_ratios
from .recalibration import scale_probabilities


def predict_class_scores(sinks: Sinks, rows: slice = slice(None), device: torch.device = CPU) -> np.ndarray:
    """Predict the probability that each sink is a sample of each source.

    Parameters
    ----------
    sinks : Sinks
    rows : slice
        The sinks to predict.
    device : torch.device

    Returns
    -------
    ndarray of shape (n_rows, n_sources)
        The network's probabilities, recalibrated. They are 0 for a sink that has no matching read.
    """
    model = sinks.model
    values = sinks.table.values[rows]
    probabilities = Classifier.from_model(model, sinks.matching, device).predict_probabilities(values)
    # Only samples of terminal sources are held out, so only those sources' probabilities are recalibrated.
    is_terminal = model.ontology.is_terminal(model.sources)
    terminal_probabilities = probabilities[:, is_terminal]
    scaled = scale_probabilities(terminal_probabilities, model.summary.inverse_temperature)
    probabilities[:, is_terminal] = scaled * terminal_probabilities.sum(axis=1, keepdims=True)
    return probabilities * (values @ sinks.matching.matched > 0)[:, None]


def call_biomes(sinks: Sinks, device: torch.device = CPU) -> pd.DataFrame:
    """Call each sink's biome.

    Parameters
    ----------
    sinks : Sinks
    device : torch.device

    Returns
    -------
    DataFrame of shape (n_samples, 5)
        `top_biome` is the most probable terminal source, and `biome` is the deepest node on its path whose probability
        reaches `confidence_threshold`. `top_probability` and `confidence` are their probabilities, and `matched` is
        the fraction of matched reads. The root denotes no call, and has the probability NaN.
    """
    model = sinks.model
    ontology = model.ontology
    source_probabilities = predict_class_scores(sinks, device=device)
    probabilities = model.aggregate_to_nodes(source_probabilities.astype(float)).clip(max=1)
    top_indices = (source_probabilities * ontology.is_terminal(model.sources)).argmax(axis=1)
    matched_fractions = sinks.table.sum_relative_abundances(sinks.matching.matched)
    top_nodes = np.where(matched_fractions > 0, model.sources[top_indices], 0)
    # A called node must contain the top source's whole indistinguishable group.
    is_same_group = model.representative_indices[:, None] == model.representative_indices
    contains_group = ~(is_same_group @ ~ontology.ancestry[model.sources])
    is_callable = ontology.ancestry[top_nodes] & contains_group[top_indices]
    is_callable &= probabilities >= sinks.config.confidence_threshold
    # The network's inputs are the matched reads, which must be representative of the sample.
    is_callable[matched_fractions < sinks.config.min_matched_fraction, 1:] = False
    if model.summary.is_reference:
        is_callable[compute_log_likelihood_ratios(sinks) < 0, 1:] = False
    called_nodes = (is_callable * ontology.layers).argmax(axis=1)
    probabilities[:, 0] = np.nan
    rows = np.arange(len(sinks.table))
    columns = {
        "top_biome": ontology.paths[top_nodes],
        "biome": ontology.paths[called_nodes],
        "confidence": probabilities[rows, called_nodes],
        "top_probability": probabilities[rows, top_nodes],
        "matched": matched_fractions,
    }
    return pd.DataFrame(columns, sinks.table.samples.rename(SAMPLE_ID)).round(4)
