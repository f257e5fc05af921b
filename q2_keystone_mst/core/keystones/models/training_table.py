"""Recognition of the table that a model was fitted to."""

import numpy as np

from ...stats.groups import compute_fingerprints
from ..communities import Communities
from .model import HabitatModel

_MIN_MATCHED_FRACTION = 0.99  # rounding can change a few stored abundances in the last digit


def compute_checksum(communities: Communities) -> list[float]:
    """Return moments of random projections of abundance and presence. Units, order and sample IDs have no effect."""
    projections = np.c_[compute_fingerprints(communities.table), communities.compute_assemblage_fingerprints()].view(
        float
    )
    return [*projections.mean(axis=0).tolist(), *projections.std(axis=0).tolist()]


def is_training_table(model: HabitatModel, communities: Communities) -> bool:
    """Return whether `communities`, apart from one-taxon samples, are those that `model` was fitted to."""
    if (communities.richness > 1).sum() != model.fit.samples:
        return False
    communities = communities.drop_single_taxon_samples()
    if model.training_checksum:
        return np.allclose(compute_checksum(communities), model.training_checksum, rtol=0, atol=1e-6)
    # Formats 1 to 4 have no checksum, but keep some relative abundances of their held-out samples.
    is_held_out = communities.samples.isin(model.diagnostics.held_out)[communities.rows]
    abundances = np.unique(communities.observed[is_held_out].astype(np.float32))
    rounded = [float(f"{abundance:.4g}") for abundance in abundances]
    return bool(np.isin(model.diagnostics.observed, rounded).mean() >= _MIN_MATCHED_FRACTION)
