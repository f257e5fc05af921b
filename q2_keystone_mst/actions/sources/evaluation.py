"""Evaluating source tracking on held-out samples."""

from typing import Any

import pandas as pd
import qiime2
from qiime2.plugin import Plugin

from ...core.data.tables import Table
from ...core.sources.ontology.tree import Ontology
from ...core.sources.results.evaluation import Evaluation
from ...types.partial_results import PartialResult, PartialResults
from ...types.sources import SourceEvaluation
from ..arguments import REPORT, AbundanceTable, AnyColumn, create_int_range, declare_outputs, declare_signature
from ..citations import ONN4MST
from ..examples import bind_artifact, create_example, init_biome_column
from ..pipelines import create_action_runner
from ..views import column_to_series, get_biome_labels, use_compute_resources


def evaluate_sources(
    ctx,  # type: qiime2.sdk.Context
    table,  # type: qiime2.Artifact
    ontology,  # type: qiime2.Artifact
    biomes,  # type: qiime2.MetadataColumn
    taxonomy=None,  # type: qiime2.Artifact | None
    test_table=None,  # type: qiime2.Artifact | None
    groups=None,  # type: qiime2.MetadataColumn | None
    folds=8,  # type: int
    fold_column=None,  # type: qiime2.MetadataColumn | None
    objective="mixture",  # type: str
    feature_selection=False,  # type: bool
    seed=0,  # type: int
    device="auto",  # type: str
    threads=0,  # type: int
):
    # type: (...) -> tuple
    """Cross-validate source tracking, with a task for each fold."""
    run_action = create_action_runner(ctx)
    labels = {"biomes": biomes, "groups": groups, "folds": folds, "fold_column": fold_column, "seed": seed}
    plan = _build_plan(table.view(Table), ontology.view(Ontology), test_table and test_table.view(Table), **labels)
    design = {"table": table, "ontology": ontology, "test_table": test_table, "objective": objective, **labels}
    fitting = {"taxonomy": taxonomy, "feature_selection": feature_selection, "device": device, "threads": threads}
    parts = [run_action("_evaluate_fold", task=fold, **design, **fitting) for fold in range(plan.fold_count)]
    evaluation = run_action("_collect_evaluation", parts=parts, **design)
    return evaluation, run_action("plot_evaluation", evaluation=evaluation)


def _build_plan(
    table: Table,
    ontology: Ontology,
    test_table: Table | None,
    biomes: qiime2.MetadataColumn,
    groups: qiime2.MetadataColumn | None,
    folds: int,
    fold_column: qiime2.MetadataColumn | None,
    seed: int,
) -> Any:
    """Assign samples to folds. Every task repeats this, and gets the same `CrossValidationPlan`."""
    from ...core.sources.evaluation.cross_validation import CrossValidationPlan

    labels = get_biome_labels(biomes)
    return CrossValidationPlan.build(
        table, ontology, labels, column_to_series(groups), folds, column_to_series(fold_column), test_table, seed
    )


def _evaluate_fold(
    table: Table,
    ontology: Ontology,
    taxonomy: pd.Series = None,
    test_table: Table = None,
    biomes: qiime2.MetadataColumn | None = None,
    task: int = 0,
    groups: qiime2.MetadataColumn | None = None,
    folds: int = 8,
    fold_column: qiime2.MetadataColumn | None = None,
    objective: str = "mixture",
    feature_selection: bool = False,
    seed: int = 0,
    device: str = "auto",
    threads: int = 0,
) -> PartialResult:
    from ...core.sources.evaluation.cross_validation import evaluate_fold
    from ...core.sources.fitting import FitOptions

    plan = _build_plan(table, ontology, test_table, biomes, groups, folds, fold_column, seed)
    options = FitOptions(objective, feature_selection, seed)
    with use_compute_resources(device, threads) as torch_device:
        return PartialResult({"fold": evaluate_fold(plan, task, taxonomy, options, torch_device)})


def _collect_evaluation(
    table: Table,
    ontology: Ontology,
    parts: PartialResults,
    test_table: Table = None,
    biomes: qiime2.MetadataColumn | None = None,
    groups: qiime2.MetadataColumn | None = None,
    folds: int = 8,
    fold_column: qiime2.MetadataColumn | None = None,
    objective: str = "mixture",
    seed: int = 0,
) -> Evaluation:
    from ...core.sources.evaluation.cross_validation import collect_evaluation

    plan = _build_plan(table, ontology, test_table, biomes, groups, folds, fold_column, seed)
    return collect_evaluation(plan, objective, [part.arrays["fold"] for part in parts])


def register(plugin: Plugin) -> None:
    """Register `evaluate-sources` and its tasks."""
    test_table = (AbundanceTable, "Samples to test on instead of cross-validating. `biomes` must label them too.")
    fold_parameters = {
        "folds": (create_int_range(2, 100), "Cross-validation folds."),
        "fold_column": (
            AnyColumn,
            "Your own folds, instead of `folds`. Samples with a negative one are only trained on.",
        ),
    }
    evaluation = (SourceEvaluation, "Scores by layer and biome, held-out predictions and suspect labels.")
    usage = create_example(
        "evaluate_sources", "ontology", "taxonomy", table=bind_artifact("sources"), biomes=init_biome_column, folds=2
    )
    plugin.pipelines.register_function(
        **declare_signature(evaluate_sources, test_table=test_table, **fold_parameters),
        **declare_outputs(evaluation=evaluation, visualization=REPORT),
        name="Measure how well your sources can be tracked",
        description=(
            "Cross-validates, or tests on a separate table. Gives top-1, the paper's measures and a confusion matrix "
            "for each layer and biome, and lists samples whose label looks wrong. Mixtures of held-out samples give "
            "the error of shares, the detection limit and the coverage of intervals. Give `groups` to learn how it "
            "does on a new study or subject."
        ),
        citations=[ONN4MST],
        examples=usage,
    )
    plugin.methods.register_function(
        **declare_signature(_evaluate_fold, test_table=test_table, **fold_parameters),
        **declare_outputs("part"),
        name="Predict one fold",
        description="Trains on the other folds, and tracks this one's samples and mixtures of them.",
        citations=[ONN4MST],
    )
    plugin.methods.register_function(
        **declare_signature(_collect_evaluation, test_table=test_table, **fold_parameters),
        **declare_outputs(evaluation=evaluation),
        name="Score all folds",
        description="Pools their predictions first.",
        citations=[ONN4MST],
    )
