"""An assembly model's files: the records of model.json, their migrations, and the checks of arrays.npz."""

from __future__ import annotations

from typing import Any

import msgspec
import pandas as pd

from ...data.tables import to_string_index
from ...errors import check_unique_ids
from ...io.model_files import Arrays, Json, add_key_prefix, check_shapes, select_key_prefix
from ..covariates import build_design_matrix
from .fit_record import Diagnostics, FitSummary
from .log_linear.estimates import EffectEstimates
from .model import HabitatModel, Hyperparameters
from .registry import COVARIATE_WEIGHTS, METHODS

_REGRESSION_KEYS = ("estimates", "variances", "frequency", "means")  # in the order of `EffectEstimates`' fields


class HabitatRecord(msgspec.Struct, kw_only=True):
    """One habitat in model.json."""

    features: list[str]
    unseen_intercept: float = msgspec.field(name="unseen_base")
    method: str
    regularization_strength: float = msgspec.field(name="shrinkage")
    best_step: int = msgspec.field(name="stop")
    solver_steps: int
    fit: Json
    diagnostics: Diagnostics
    covariates: dict[str, dict[str, Any]]
    groups: dict[str, str]
    averaged_networks: list[Hyperparameters] = msgspec.field(name="blend")
    clusters: list[int]
    training_checksum: list[float]
    name: str


class AssemblyRecord(msgspec.Struct):
    """The content of model.json."""

    habitats: list[HabitatRecord]
    sample_habitats: dict[str, str] = msgspec.field(name="habitat_of")
    too_small: dict[str, int]


def _add_habitat_fields(content: Json, **fields: object) -> Json:
    return content | {"habitats": [habitat | fields for habitat in content["habitats"]]}


# By the version that each converts from.
MIGRATIONS = {
    2: lambda content: _add_habitat_fields(content, covariates={}, groups={}, blend=[]),
    4: lambda content: _add_habitat_fields(content, clusters=[], training_checksum=[]),
}


def serialize_habitat(name: str, model: HabitatModel) -> tuple[HabitatRecord, Arrays]:
    """Return the record and the arrays of `model`, which is that of habitat `name`."""
    best = max(model.hyperparameters, key=lambda network: network.weight)
    record = HabitatRecord(
        features=list(model.features),
        unseen_intercept=model.unseen_intercept,
        method=model.method,
        regularization_strength=best.regularization_strength,
        best_step=best.best_step,
        solver_steps=model.solver_steps,
        fit=model.fit.to_dict(),
        diagnostics=model.diagnostics,
        covariates=model.covariates.to_dict(),
        groups=model.groups,
        averaged_networks=model.hyperparameters if METHODS[model.method].is_average else [],
        clusters=model.clusters,
        training_checksum=model.training_checksum,
        name=name,
    )
    arrays = {"base": model.intercepts, "modelled": model.modeled_indices}
    arrays |= add_key_prefix("weights", model.weights) | add_key_prefix("perceptron", model.composition_weights)
    if model.regression is not None:
        arrays |= add_key_prefix("regression", dict(zip(_REGRESSION_KEYS, vars(model.regression).values())))
    return record, arrays


def deserialize_habitat(record: HabitatRecord, arrays: Arrays) -> HabitatModel:
    """Return the model that `serialize_habitat` gave `record` and `arrays` for, after checking their shapes."""
    info = METHODS[record.method]
    single_network = Hyperparameters(info.composition_method, record.regularization_strength, record.best_step)
    regression = [arrays[f"regression.{key}"] for key in _REGRESSION_KEYS if info.starts_from_observed]
    model = HabitatModel(
        features=to_string_index(record.features),
        intercepts=arrays["base"],
        unseen_intercept=record.unseen_intercept,
        modeled_indices=arrays["modelled"],
        method=record.method,
        hyperparameters=record.averaged_networks if info.is_average else [single_network],
        solver_steps=record.solver_steps,
        weights=select_key_prefix("weights", arrays),
        fit=msgspec.convert(record.fit, FitSummary),
        diagnostics=record.diagnostics,
        covariates=pd.DataFrame(record.covariates),
        groups=record.groups,
        composition_weights=select_key_prefix("perceptron", arrays),
        regression=EffectEstimates(*regression) if regression else None,
        clusters=record.clusters,
        training_checksum=record.training_checksum,
    )
    _check_model(model)
    return model


def _check_model(model: HabitatModel) -> None:
    if not model.weights or model.solver_steps < 1:
        raise ValueError("it has no weights, or solver_steps is not positive")
    check_unique_ids(model.features, "feature IDs of the model")
    check_unique_ids(model.taxa, "modeled taxa")
    check_shapes({"base": model.intercepts}, {"base": (len(model.features),)})
    taxon_count = len(model.taxa)
    weights = model.weights
    member_count = model.member_count
    _check_weights(model.method, weights, member_count, taxon_count)
    if model.regression is not None:
        square_shapes = dict.fromkeys(("estimates", "variances", "means"), (taxon_count, taxon_count))
        check_shapes(vars(model.regression), square_shapes)
        weights = model.composition_weights
        member_count = 1
        _check_weights(model.composition_method, weights, member_count, taxon_count)
    if term_count := build_design_matrix(model.covariates).shape[1]:
        check_shapes(weights, {COVARIATE_WEIGHTS: (member_count, term_count, taxon_count)})


def _check_weights(method: str, weights: Arrays, member_count: int, taxon_count: int) -> None:
    info = METHODS[method]
    hidden_size = next((array.shape[-1] for key, array in weights.items() if key.endswith("input_bias")), 0)
    sizes = {"one": 1, "taxa": taxon_count, "hidden": hidden_size, "networks": len(info.networks)}
    shapes = {key: (member_count, sizes[rows], sizes[columns]) for key, (rows, columns) in info.axes.items()}
    check_shapes(weights, shapes)
