"""Lotka-Volterra communities with a known interaction matrix, solved independently of the plugin's simulator."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

from .cohorts import build_frame

READ_DEPTH = 50_000


@dataclass(frozen=True)
class LotkaVolterraCohort:
    """Simulated counts, and the interaction matrix that produced them."""

    counts: pd.DataFrame  # (n_samples, n_taxa)
    matrix: pd.DataFrame  # (n_taxa, n_taxa): the effect of the row's taxon on the growth rate of the column's
    is_strong: pd.DataFrame  # (n_taxa, n_taxa)


def simulate_lotka_volterra(
    rng: np.random.Generator,
    taxon_count: int = 30,
    sample_count: int = 300,
    strong_edge_count: int = 15,
    weak_effect_scale: float = 0.0,
) -> LotkaVolterraCohort:
    """Integrate communities of a random half of the taxa to t = 100, as the DKI paper does.

    Strong edges have a magnitude of 0.3 to 0.6. Half of the other pairs have an effect of N(0, `weak_effect_scale`)
    times lognormal(0, 1).
    """
    shape = (taxon_count, taxon_count)
    is_off_diagonal = ~np.eye(taxon_count, dtype=bool)
    matrix = rng.normal(0, weak_effect_scale, shape) * rng.lognormal(0, 1, shape)
    matrix *= (rng.random(shape) < 0.5) & is_off_diagonal
    is_strong = np.zeros(shape, bool)
    is_strong.flat[rng.choice(np.flatnonzero(is_off_diagonal), strong_edge_count, replace=False)] = True
    matrix[is_strong] = rng.choice([-1, 1], strong_edge_count) * rng.uniform(0.3, 0.6, strong_edge_count)
    growth_rates = rng.random(taxon_count)
    presence = rng.random((sample_count, taxon_count)).argsort(axis=1) < taxon_count / 2

    def compute_derivatives(_time: float, log_abundances: np.ndarray) -> np.ndarray:
        abundances = np.exp(log_abundances.reshape(presence.shape)) * presence
        return ((growth_rates + abundances @ (matrix - np.eye(taxon_count))) * presence).ravel()

    initial_state = np.log(rng.random(presence.size))
    final_state = solve_ivp(compute_derivatives, (0, 100), initial_state, t_eval=[100], rtol=1e-6).y
    abundances = np.exp(final_state.reshape(presence.shape)) * presence
    counts = build_frame(rng.multinomial(READ_DEPTH, abundances / abundances.sum(axis=1, keepdims=True)))
    taxa = counts.columns
    return LotkaVolterraCohort(counts, pd.DataFrame(matrix, taxa, taxa), pd.DataFrame(is_strong, taxa, taxa))
