"""The keystone pipelines. Their tasks divide the work of `KeystoneEstimator.fit` and `rank_keystones`."""

from typing import Any

import pandas as pd
import qiime2
import skbio
from qiime2.plugin import Metadata, Plugin

from ...core.data.tables import Table
from ...core.errors import InputError
from ...core.keystones.inference.study_design import StudyDesign
from ...core.keystones.inputs import build_study_design
from ...core.keystones.limits import DEFAULT_MAX_TAXA
from ...core.keystones.models.habitats import AssemblyModel
from ...core.sources.results.contributions import extract_layer
from ...reports.metadata import select_varying_columns
from ..arguments import (
    ADDITIONAL_COVARIATES,
    FITTED_GROUPS,
    REPORT,
    declare_outputs,
    declare_signature,
    override_description,
)
from ..citations import DKI
from ..examples import create_example
from ..pipelines import ActionRunner, count_tasks, create_action_runner
from .keystoneness import STRUCTURAL_OUTPUT

_MEMBERS_PER_TASK = 10
_SAMPLES_PER_TASK = 1000
_RANKING_OUTPUT = {
    "ranking": override_description("ranking", "Taxa ranked by median keystoneness, with intervals and support.")
}
_METADATA = (Metadata, "Sample metadata, with any covariates. Each other column is tried as a rival to the keystones.")


def identify_keystones(
    ctx,  # type: qiime2.sdk.Context
    table,  # type: qiime2.Artifact
    taxonomy=None,  # type: qiime2.Artifact | None
    assemblages=None,  # type: qiime2.Artifact | None
    phylogeny=None,  # type: qiime2.Artifact | None
    gene_content=None,  # type: qiime2.Artifact | None
    contributions=None,  # type: qiime2.Artifact | None
    groups=None,  # type: qiime2.MetadataColumn | None
    habitats=None,  # type: qiime2.MetadataColumn | None
    layer=None,  # type: int | None
    metadata=None,  # type: qiime2.Metadata | None
    method="auto",  # type: str
    ensemble_size=20,  # type: int
    null_refits=20,  # type: int
    metric="braycurtis",  # type: str
    null="predicted",  # type: str
    min_prevalence=0.1,  # type: float
    min_coverage=0.5,  # type: float
    max_taxa=DEFAULT_MAX_TAXA,  # type: int
    seed=0,  # type: int
    device="auto",  # type: str
    threads=0,  # type: int
    covariates=None,  # type: list[str] | None
):
    # type: (...) -> tuple
    """Fit a model, score every removal, rank and test the taxa, and write the report."""
    run_action = create_action_runner(ctx)
    sample_count = len(_validate_inputs(table, assemblages, phylogeny, metadata, metric).communities)
    tables = {"table": table, "assemblages": assemblages}
    resources = {"device": device, "threads": threads}
    genes = gene_content and run_action("_read_genes", gene_content=gene_content, min_coverage=min_coverage, **tables)
    model = run_action(
        "fit_assembly_model",
        groups=groups,
        habitats=_resolve_habitats(habitats, contributions, layer),
        method=method,
        max_taxa=max_taxa,
        seed=seed,
        metadata=metadata if covariates else None,
        covariates=covariates,
        **tables,
        **resources,
    )
    ensemble = _add_ensemble(run_action, model, ensemble_size, seed=seed, **tables, **resources)
    scoring = {"phylogeny": phylogeny, "metric": metric, "null": null}
    keystoneness = _score_removals(run_action, ensemble, sample_count, tables, **scoring, **resources)
    functional = sensitivity = None
    if gene_content is not None:
        gene_scoring = {"metric": "braycurtis" if phylogeny else metric, "null": null, "min_coverage": min_coverage}
        functional, sensitivity = run_action(
            "_score_functions", assembly_model=model, part=genes, **gene_scoring, **tables, **resources
        )
        keystoneness = run_action("_add_functional", keystoneness=keystoneness, functional=functional)
    scores = {"keystoneness": keystoneness, "min_prevalence": min_prevalence}
    if null_refits:
        testing = {"metadata": metadata, "null_refits": null_refits, "seed": seed}
        ranking = run_action("_rank_with_support", assembly_model=model, **scores, **testing, **tables)
    else:
        ranking = run_action("rank_keystones", **scores)
    annotations = {"taxonomy": taxonomy, "functional": functional, "sensitivity": sensitivity, "metadata": metadata}
    visualization = run_action("plot_keystones", keystoneness=keystoneness, ranking=ranking, **annotations)
    return ensemble, keystoneness, ranking, visualization


def test_keystones(
    ctx,  # type: qiime2.sdk.Context
    assembly_model,  # type: qiime2.Artifact
    table,  # type: qiime2.Artifact
    assemblages=None,  # type: qiime2.Artifact | None
    phylogeny=None,  # type: qiime2.Artifact | None
    metadata=None,  # type: qiime2.Metadata | None
    groups=None,  # type: qiime2.MetadataColumn | None
    habitats=None,  # type: qiime2.MetadataColumn | None
    covariates=None,  # type: list[str] | None
    ensemble_size=20,  # type: int
    metric="braycurtis",  # type: str
    null="predicted",  # type: str
    min_prevalence=0.1,  # type: float
    seed=0,  # type: int
    device="auto",  # type: str
    threads=0,  # type: int
):
    # type: (...) -> qiime2.Artifact
    """Rank and test taxa with a saved model, on its training table or on a replication cohort."""
    from ...core.keystones.estimator import count_ensemble_members, is_training_design

    run_action = create_action_runner(ctx)
    design = _validate_inputs(table, assemblages, phylogeny, metadata, metric, habitats)
    data = {"table": table, "assemblages": assemblages, "habitats": habitats}
    adjustment = {"groups": groups, "metadata": metadata, "covariates": covariates, "seed": seed}
    resources = {"device": device, "threads": threads}
    saved_model = assembly_model.view(AssemblyModel)
    if is_training_design(saved_model, design):
        discovery_model = None
        model = assembly_model
        member_count = 0 if count_ensemble_members(saved_model) else ensemble_size
    else:
        discovery_model = assembly_model
        model = run_action("_refit_model", assembly_model=assembly_model, **adjustment, **data, **resources)
        member_count = ensemble_size
    ensemble = _add_ensemble(run_action, model, member_count, groups=groups, seed=seed, **data, **resources)
    scoring = {"phylogeny": phylogeny, "metric": metric, "null": null}
    keystoneness = _score_removals(run_action, ensemble, len(design.communities), data, **scoring, **resources)
    models = {"assembly_model": model, "discovery_model": discovery_model}
    return run_action(
        "_rank_with_support", keystoneness=keystoneness, min_prevalence=min_prevalence, **models, **adjustment, **data
    )


def _add_ensemble(run_action: ActionRunner, model: Any, member_count: int, **arguments: Any) -> Any:
    if not member_count:
        return model
    # Posterior draws are cheap beside building the posterior, which each task would repeat.
    needs_refits = any(habitat.regression is None for habitat in model.view(AssemblyModel).habitats.values())
    task_size = _MEMBERS_PER_TASK if needs_refits else member_count
    parts = []
    for first in range(0, member_count, task_size):
        refits = min(task_size, member_count - first)
        parts.append(run_action("_fit_resamples", assembly_model=model, first=first, refits=refits, **arguments))
    return run_action("_add_members", assembly_model=model, parts=parts)


def _score_removals(
    run_action: ActionRunner, model: Any, sample_count: int, data: dict[str, Any], **options: Any
) -> Any:
    inputs = {"assembly_model": model, **data}
    task_count = count_tasks(sample_count, _SAMPLES_PER_TASK)
    if task_count == 1:
        return run_action("structural_keystoneness", **inputs, **options)
    parts = [run_action("_score_shard", task=task, tasks=task_count, **inputs, **options) for task in range(task_count)]
    return run_action("_collect_scores", parts=parts, metric=options["metric"], null=options["null"], **inputs)


def _validate_inputs(
    table: Any, assemblages: Any, phylogeny: Any, metadata: Any, metric: str, habitats: Any = None
) -> StudyDesign:
    """Raise the input errors that later tasks would raise only after training."""
    from ...core.keystones.scoring.scores import Scoring

    design = build_study_design(table.view(Table), assemblages and assemblages.view(Table), habitats, metadata=metadata)
    scoring = Scoring(metric, phylogeny=phylogeny and phylogeny.view(skbio.TreeNode))
    scoring.build_dissimilarity(design.communities.features)
    select_varying_columns(design.metadata, design.communities.samples)
    return design


def _resolve_habitats(column: Any, contributions: Any, layer: int | None) -> Any:
    if contributions is None and layer is None:
        return column
    if column is not None or contributions is None or layer is None:
        raise InputError("Give habitats in one way: either the `habitats` column, or both `contributions` and `layer`.")
    largest_sources = extract_layer(contributions.view(pd.DataFrame), layer).idxmax(axis=1)
    return qiime2.CategoricalMetadataColumn(largest_sources.rename("habitat"))


def register(plugin: Plugin) -> None:
    """Register this module's actions."""
    plugin.pipelines.register_function(
        **declare_signature(
            identify_keystones,
            contributions=override_description(
                "contributions", "Take each sample's largest source at `layer` for its habitat."
            ),
            metadata=_METADATA,
        ),
        **declare_outputs("assembly_model", **STRUCTURAL_OUTPUT, **_RANKING_OUTPUT, visualization=REPORT),
        name="Find keystone taxa, and say which to believe",
        description=(
            "Learns assembly rules, removes each taxon from each sample in silico, and ranks taxa by the shift. A "
            "taxon is supported if its presence moves the others more than the typical taxon's does, after adjusting "
            "for covariates and hidden gradients. On observational data these scores are model predictions, not "
            "measured removals."
        ),
        citations=[DKI],
        examples=create_example("identify_keystones", "table", "gene_content", method="steady-state"),
    )
    plugin.pipelines.register_function(
        **declare_signature(
            test_keystones,
            metadata=_METADATA,
            groups=FITTED_GROUPS,
            covariates=ADDITIONAL_COVARIATES,
            ensemble_size=override_description(
                "ensemble_size", "Members to make for intervals, unless the model has some for this table."
            ),
        ),
        **declare_outputs(**_RANKING_OUTPUT),
        name="Rank and test the taxa of a saved model",
        description=(
            "On the model's own table, gives the ranking that `identify-keystones` would, without fitting again. On "
            "another cohort, fits the model's method to that cohort alone and ranks its taxa. A taxon is then "
            "supported only if its effects also have the direction that the model predicts."
        ),
        citations=[DKI],
        examples=create_example("test_keystones", "assembly_model", "table", ensemble_size=4),
    )
