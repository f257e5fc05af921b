"""Ablations of decontamination that need no retraining, on the tuning half of its cases."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from q2_keystone_mst.core.data.tables import replace_nonzero_values, sum_rows
from q2_keystone_mst.core.sources.decontamination.estimation import Run
from q2_keystone_mst.core.sources.decontamination.network import ROUND_COUNT
from q2_keystone_mst.core.sources.decontamination.posterior import MIN_PROBABILITY, infer_posterior, load_network

from ..contamination_cases import Case
from ..decontamination import load_cases, score_cases, summarize_scores


def _remove_reads(case: Case, min_probability: float = MIN_PROBABILITY, round_count: int = ROUND_COUNT) -> np.ndarray:
    counts = case.counts
    values = sparse.csr_matrix(counts.to_numpy())
    concentrations = pd.Series(case.concentrations, counts.index, float).to_numpy()
    wells = None if case.wells is None else case.wells[counts.index]
    run = Run(values, sum_rows(values), counts.index, counts.index.isin(case.controls.index), concentrations, wells)
    batch = run.get_batch(np.arange(len(counts)))
    posterior = infer_posterior(batch, partial(load_network(), round_count=round_count))
    removed = np.round(values.data * posterior.compute_lower_bounds(min_probability))
    return replace_nonzero_values(values, removed).toarray()[~run.is_control]


def _compare(cases: list[Case], methods: dict[str, Callable[[Case], np.ndarray]]) -> pd.DataFrame:
    return pd.DataFrame({name: summarize_scores(score_cases(cases, remove)) for name, remove in methods.items()}).T


def ablate_inference() -> pd.DataFrame:
    """Vary the probability at which reads are removed and the number of rounds, or spare what no control has."""
    methods = {"default": _remove_reads}
    for probability in sorted({0.5, 0.75, 0.8, 0.85, 0.9, 0.95} - {MIN_PROBABILITY}):
        methods[f"probability {probability}"] = partial(_remove_reads, min_probability=probability)
    for round_count in range(1, ROUND_COUNT):
        methods[f"{round_count} rounds"] = partial(_remove_reads, round_count=round_count)
    methods["only the controls' features"] = lambda case: _remove_reads(case) * case.controls.any().to_numpy()
    return _compare(load_cases("tuning"), methods)


def ablate_metadata() -> pd.DataFrame:
    """Withhold the concentrations or the wells from the cases that have them."""
    frames = {}
    for name in ("concentrations", "wells"):
        cases = [case for case in load_cases("tuning") if getattr(case, name) is not None]
        methods = {
            "with": _remove_reads,
            "without": lambda case, name=name: _remove_reads(replace(case, **{name: None})),
        }
        frames[name] = _compare(cases, methods)
    return pd.concat(frames)


SIMULATED: list = []
REAL = [ablate_inference, ablate_metadata]
