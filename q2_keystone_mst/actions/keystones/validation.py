"""The pipeline that checks keystoneness against true or measured removals."""

import pandas as pd
import qiime2
from qiime2.plugin import List, Plugin, Visualization

from ...core.data.tables import Table
from ...core.errors import InputError
from ...core.keystones.inference.validation import join_with_truth
from ...core.keystones.inputs import attach_covariates, build_study_design
from ...types import keystones as types
from ..arguments import COVARIATE_METADATA, create_int_range, declare_outputs, declare_signature, override_description
from ..citations import DKI
from ..examples import create_example
from ..pipelines import create_action_runner
from ..views import use_compute_resources


def validate_keystones(
    ctx,  # type: qiime2.sdk.Context
    table,  # type: qiime2.Artifact
    truth=None,  # type: qiime2.Artifact | None
    keystoneness=None,  # type: qiime2.Artifact | None
    assemblages=None,  # type: qiime2.Artifact | None
    method="auto",  # type: str
    folds=8,  # type: int
    seed=0,  # type: int
    device="auto",  # type: str
    threads=0,  # type: int
    metadata=None,  # type: qiime2.Metadata | None
    covariates=None,  # type: list[str] | None
):
    # type: (...) -> tuple
    """Compare predicted keystoneness with `truth`, or else with held-out removals in the table."""
    run_action = create_action_runner(ctx)
    shared = {"table": table, "assemblages": assemblages, "device": device, "threads": threads}
    fitting = {"method": method, "seed": seed, "metadata": metadata, "covariates": covariates}
    if truth is None:
        if keystoneness is not None:
            raise InputError(
                "`keystoneness` is from a model fitted to every sample, so it can't be checked on held-out pairs. "
                "Give `truth` too, or leave `keystoneness` out."
            )
        parts = [run_action("_predict_pairs", task=fold, tasks=folds, **fitting, **shared) for fold in range(folds)]
        validation = run_action("_join_validations", validations=parts)
    else:
        if keystoneness is None and truth.type == types.Keystoneness[types.Structural]:
            model = run_action("fit_assembly_model", **fitting, **shared)
            keystoneness = run_action("structural_keystoneness", assembly_model=model, **shared)
        if keystoneness is None or keystoneness.type != truth.type:
            raise InputError(f"`truth` is {truth.type}, so give `keystoneness` of that type to compare with it.")
        validation = run_action("_pair_with_truth", keystoneness=keystoneness, truth=truth)
    return validation, run_action("plot_validation", validation=validation)


def _pair_with_truth(keystoneness: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    return join_with_truth(keystoneness, truth)


def _predict_pairs(
    table: Table,
    assemblages: Table = None,
    task: int = 0,
    tasks: int = 1,
    method: str = "auto",
    seed: int = 0,
    device: str = "auto",
    threads: int = 0,
    metadata: qiime2.Metadata | None = None,
    covariates: list[str] | None = None,
) -> pd.DataFrame:
    from ...core.keystones.inference.removal_pairs import predict_removal_pairs

    communities = attach_covariates(build_study_design(table, assemblages, covariates=covariates, metadata=metadata))
    with use_compute_resources(device, threads) as torch_device:
        return predict_removal_pairs(communities, method, tasks, seed, torch_device, only=task)


def _join_validations(validations: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([part for part in validations if len(part)]).sort_values(["sample_id", "feature_id"])


def register(plugin: Plugin) -> None:
    """Register this module's actions."""
    validation = {"validation": (types.KeystoneValidation, "Predicted beside true or measured keystoneness.")}
    truth = override_description("keystoneness", "True keystoneness, such as that of `simulate-communities`.")
    plugin.pipelines.register_function(
        **declare_signature(
            validate_keystones,
            truth=truth,
            keystoneness=(truth[0], "Scores to compare with `truth`. By default a model is fitted to the table."),
            folds=(
                create_int_range(2, 1000),
                "How many models to fit, each without a share of the smaller communities.",
            ),
            metadata=COVARIATE_METADATA,
        ),
        **declare_outputs(
            **validation, visualization=(Visualization, "Spearman correlations, hit rates and community errors.")
        ),
        name="Check predicted keystoneness against true or measured removals",
        description=(
            "With `truth`, compares with that. Otherwise finds the pairs of communities that differ by one taxon, "
            "holds out the smaller one with all its replicates, and compares the predicted removal with the measured "
            "one. Abundance alone is scored as a predictor too. With `covariates`, such as the medium, a pair must "
            "agree in all of them."
        ),
        citations=[DKI],
        examples=create_example("validate_keystones", "table", "truth", method="steady-state"),
    )
    plugin.methods.register_function(
        **declare_signature(_pair_with_truth, truth=truth),
        **declare_outputs(**validation),
        name="Set scores beside the truth",
        description="Joins them by sample and feature.",
        citations=[DKI],
    )
    plugin.methods.register_function(
        **declare_signature(_predict_pairs, metadata=COVARIATE_METADATA),
        **declare_outputs(**validation),
        name="Predict one fold of measured removals",
        description="Fits a model without the fold's smaller communities.",
        citations=[DKI],
    )
    plugin.methods.register_function(
        **declare_signature(_join_validations, validations=(List[types.KeystoneValidation], "Each fold's.")),
        **declare_outputs(**validation),
        name="Join folds of measured removals",
        description="Puts them in one table.",
        citations=[DKI],
    )
