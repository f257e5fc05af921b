"""Result records that the plugin imports when it loads, so this module must not import torch."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Network:
    """The tables of an interaction network. If the model has habitats, each has a `habitat` column."""

    edges: pd.DataFrame
    taxa: pd.DataFrame  # every feature of the table
    exclusions: pd.DataFrame  # pairs that co-occur too rarely to have edges, and less often than by chance


@dataclass(frozen=True)
class PredictedCommunities:
    """Predicted relative abundances with their prediction intervals."""

    intervals: pd.DataFrame  # a row for each taxon in each sample
    samples: pd.DataFrame  # each sample's distance from the training samples, or the reason that it has no prediction
