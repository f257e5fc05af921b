"""Refitting a model's methods to a replication cohort."""

from __future__ import annotations

from dataclasses import replace

import torch

from ...compute import CPU
from ...errors import InputError, format_ids
from ...notices import emit_warning
from ..limits import DEFAULT_MAX_TAXA, MIN_SAMPLE_COUNT
from ..models.feature_checks import check_known_features
from ..models.fitting import fit_habitat
from ..models.habitats import AssemblyModel, iterate_habitats
from .study_design import StudyDesign, select_covariates


def refit_model(model: AssemblyModel, design: StudyDesign, seed: int = 0, device: torch.device = CPU) -> AssemblyModel:
    """Fit each habitat's method to the samples of `design` alone.

    Parameters
    ----------
    model : AssemblyModel
    design : StudyDesign
        Its covariates are adjusted for, in addition to the model's.
    seed : int
    device : torch.device

    Returns
    -------
    AssemblyModel
        Habitats that have too few samples in `design` are listed in `too_small`.
    """
    habitats = {}
    too_small = dict(model.too_small)
    for name, habitat, communities in iterate_habitats(model, design.communities, design.habitats):
        check_known_features(habitat, communities)
        samples = communities.samples[communities.richness > 1]
        if len(samples) < MIN_SAMPLE_COUNT:
            too_small[name] = len(communities)
            continue
        if len(shared_ids := samples.intersection(habitat.diagnostics.held_out)):
            emit_warning(
                "The table is not the training table, so the method is fitted to it again. Samples "
                f"{format_ids(shared_ids)} have the IDs of training samples. If they are the same samples, "
                "`direction_p_value` is not independent evidence."
            )
        covariates = select_covariates(habitat, samples, design)
        communities = communities.replace_covariates(covariates.loc[:, covariates.nunique() > 1])
        groups = habitat.get_groups(samples, design.groups)
        max_taxa = max(DEFAULT_MAX_TAXA, len(habitat.taxa))
        habitats[name] = fit_habitat(communities, groups, habitat.method, max_taxa, seed, device)
    if not habitats:
        raise InputError(
            f"Testing keystones in another table requires {MIN_SAMPLE_COUNT} samples of one habitat, each with two or "
            f"more taxa, and it has {format_ids(design.communities.samples)}. Add samples."
        )
    return replace(model, habitats=habitats, too_small=too_small)
