"""The hidden tasks of `identify-keystones` and `test-keystones`, which QIIME 2 can distribute and resume.

QIIME 2 recognises a finished task only if all its inputs precede its parameters.
"""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd
import qiime2
import skbio
from q2_types.feature_data import FeatureData
from qiime2.plugin import Plugin

from ...core.data.tables import Table
from ...core.io.model_files import pack_matrix, unpack_matrix
from ...core.keystones.communities import Communities
from ...core.keystones.inference.ranking import Ranking
from ...core.keystones.inputs import build_study_design
from ...core.keystones.models.habitats import AssemblyModel
from ...core.keystones.scoring.gene_content import GeneContent
from ...core.keystones.scoring.results import Keystoneness
from ...types import keystones as types
from ...types.partial_results import PartialResult, PartialResults
from ..arguments import Argument, create_int_range, declare_outputs, declare_signature, override_description
from ..citations import DKI
from ..views import column_to_series, create_estimator, use_compute_resources
from .keystoneness import STRUCTURAL_OUTPUT


def _refit_model(
    assembly_model: AssemblyModel,
    table: Table,
    assemblages: Table = None,
    groups: qiime2.MetadataColumn | None = None,
    habitats: qiime2.CategoricalMetadataColumn | None = None,
    metadata: qiime2.Metadata | None = None,
    covariates: list[str] | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int = 0,
) -> AssemblyModel:
    from ...core.keystones.inference.refitting import refit_model

    design = build_study_design(table, assemblages, habitats, groups, covariates, metadata)
    with use_compute_resources(device, threads) as torch_device:
        return refit_model(assembly_model, design, seed, torch_device)


def _fit_resamples(
    assembly_model: AssemblyModel,
    table: Table,
    assemblages: Table = None,
    first: int = 0,
    refits: int = 1,
    groups: qiime2.MetadataColumn | None = None,
    habitats: qiime2.CategoricalMetadataColumn | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int = 0,
) -> PartialResult:
    from ...core.keystones.models.ensemble import fit_ensemble_members

    communities = Communities.from_table(table, assemblages)
    indices = range(first, first + refits)
    with use_compute_resources(device, threads) as torch_device:
        members = fit_ensemble_members(
            assembly_model,
            communities,
            column_to_series(groups),
            indices,
            seed,
            torch_device,
            column_to_series(habitats),
        )
    return PartialResult(members)


def _add_members(assembly_model: AssemblyModel, parts: PartialResults) -> AssemblyModel:
    from ...core.keystones.models.ensemble import add_members

    return add_members(assembly_model, [part.arrays for part in parts])


def _score_shard(
    assembly_model: AssemblyModel,
    table: Table,
    phylogeny: skbio.TreeNode = None,
    assemblages: Table = None,
    task: int = 0,
    tasks: int = 1,
    habitats: qiime2.CategoricalMetadataColumn | None = None,
    metric: str = "braycurtis",
    null: str = "predicted",
    device: str = "auto",
    threads: int = 0,
) -> PartialResult:
    from ...core.keystones.scoring.scores import Scoring, score_shard

    communities = Communities.from_table(table, assemblages)
    scoring = Scoring(metric, null, phylogeny)
    with use_compute_resources(device, threads) as torch_device:
        shard = score_shard(
            assembly_model, communities, scoring, column_to_series(habitats), (task, tasks), torch_device
        )
    return PartialResult(shard)


def _collect_scores(
    assembly_model: AssemblyModel,
    table: Table,
    parts: PartialResults,
    assemblages: Table = None,
    habitats: qiime2.CategoricalMetadataColumn | None = None,
    metric: str = "braycurtis",
    null: str = "predicted",
) -> Keystoneness:
    from ...core.keystones.scoring.scores import collect_scores

    communities = Communities.from_table(table, assemblages)
    shards = [part.arrays for part in parts]
    return collect_scores(assembly_model, communities, metric, null, shards, column_to_series(habitats))


def _read_genes(
    gene_content: pd.DataFrame, table: Table, assemblages: Table = None, min_coverage: float = 0.5
) -> PartialResult:
    communities = Communities.from_table(table, assemblages)
    genes = GeneContent(gene_content, communities, min_coverage)
    copy_numbers = pack_matrix("copies", genes.get_copy_numbers(communities.features))
    return PartialResult({"genes": copy_numbers}, {"genes": list(genes.genes)})


def _score_functions(
    assembly_model: AssemblyModel,
    table: Table,
    part: PartialResult,
    assemblages: Table = None,
    metric: str = "braycurtis",
    null: str = "predicted",
    min_coverage: float = 0.5,
    device: str = "auto",
    threads: int = 0,
) -> (Keystoneness, pd.DataFrame):  # type: ignore[syntax]
    features = Communities.from_table(table, assemblages).features
    genes = part.labels["genes"]
    copy_numbers = unpack_matrix("copies", part.arrays["genes"], (len(features), len(genes)))
    gene_content = pd.DataFrame(copy_numbers.toarray(), features, genes)
    estimator = create_estimator(
        assembly_model, metric=metric, null=null, min_coverage=min_coverage, device=device, threads=threads
    )
    functional = estimator.compute_keystoneness(
        table, assemblages=assemblages, gene_content=gene_content, full_output=True
    )
    return functional, estimator.compute_function_sensitivity(table, gene_content, assemblages=assemblages)


def _add_functional(keystoneness: Keystoneness, functional: pd.DataFrame) -> Keystoneness:
    return replace(keystoneness, functional=functional)


def _rank_with_support(
    keystoneness: Keystoneness,
    assembly_model: AssemblyModel,
    table: Table,
    assemblages: Table = None,
    discovery_model: AssemblyModel = None,
    groups: qiime2.MetadataColumn | None = None,
    habitats: qiime2.CategoricalMetadataColumn | None = None,
    metadata: qiime2.Metadata | None = None,
    covariates: list[str] | None = None,
    min_prevalence: float = 0.1,
    null_refits: int = 20,
    seed: int = 0,
) -> Ranking:
    from ...core.keystones.inference.significance import rank_and_test_keystones

    design = build_study_design(table, assemblages, habitats, groups, covariates, metadata)
    with use_compute_resources("cpu", 1):
        return rank_and_test_keystones(
            keystoneness, assembly_model, design, min_prevalence, null_refits, seed, discovery_model
        )


def register(plugin: Plugin) -> None:
    """Register this module's actions."""

    def register_task(function: Callable, name: str, description: str, outputs: dict, **overrides: Argument) -> None:
        signature = declare_signature(function, **overrides) | outputs
        plugin.methods.register_function(**signature, name=name, description=description, citations=[DKI])

    model = declare_outputs("assembly_model")
    part = declare_outputs("part")
    scores = declare_outputs(**STRUCTURAL_OUTPUT)
    functional = (types.Keystoneness[types.Functional], "Functional scores of the same samples.")
    register_task(
        _refit_model,
        "Fit a model's method to another cohort",
        "Keeps the model's method, habitats and covariates, and none of its parameters.",
        model,
    )
    register_task(
        _fit_resamples,
        "Make some members of the ensemble",
        "Refits to resampled samples, or draws from the posterior.",
        part,
        first=(create_int_range(0, 10**6), "The number of this task's first refit."),
        refits=(create_int_range(1, 10**6), "How many refits this task makes."),
    )
    register_task(_add_members, "Join an ensemble", "Adds refitted members to a model.", model)
    register_task(_score_shard, "Score some samples", "Carries out the removals for one shard of the table.", part)
    register_task(_collect_scores, "Join scored shards", "Gives the same result as `structural-keystoneness`.", scores)
    register_task(
        _read_genes,
        "Read gene content",
        "Checks it against the table before any training, and keeps it in a form that is quick to load.",
        part,
    )
    register_task(
        _score_functions,
        "Score removals by genes",
        "Gives what `functional-keystoneness` and `function-sensitivity` do.",
        declare_outputs(functional=functional, sensitivity=(FeatureData[types.FunctionSensitivity], "Genes, ranked.")),
        part=override_description("part", "From `_read_genes`."),
    )
    register_task(
        _add_functional,
        "Keep functional scores beside structural ones",
        "Adds each sample's to the artifact, as functional.tsv.",
        scores,
        functional=functional,
    )
    register_task(
        _rank_with_support,
        "Rank and test taxa",
        "As `rank-keystones`, with q-values, null expectations, supported edges and estimates within levels.",
        declare_outputs("ranking"),
        discovery_model=override_description(
            "assembly_model", "A model of another cohort, whose effects must replicate."
        ),
    )
