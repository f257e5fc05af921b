"""The QIIME 2 types and descriptions of the arguments that actions share, and helpers to register them."""

from collections.abc import Callable
from inspect import signature
from typing import Any

from q2_types.feature_data import FeatureData, Taxonomy
from q2_types.feature_table import FeatureTable, Frequency, PresenceAbsence, RelativeFrequency
from q2_types.sample_data import SampleData
from q2_types.tree import Phylogeny, Rooted
from qiime2.plugin import (
    Bool,
    Categorical,
    Choices,
    Float,
    Int,
    List,
    Metadata,
    MetadataColumn,
    Numeric,
    Range,
    Str,
    Threads,
    TypeMatch,
    Visualization,
)
from qiime2.sdk.util import is_semantic_type

from ..core.keystones.limits import MAX_MODELED_TAXA
from ..core.keystones.models.registry import METHOD_CHOICES
from ..core.keystones.scoring.results import METRICS, NULL_MODELS
from ..core.sources.ontology.tree import MAX_LAYERS
from ..types.experiments import Interactions
from ..types.keystones import AssemblyModel, Functional, GeneContent, Keystoneness, KeystoneRanking, Structural
from ..types.partial_results import KeystoneMstPart
from ..types.sources import BiomeCalls, BiomeOntology, SourceContributions, SourceModel

Argument = tuple[Any, str]  # a QIIME 2 type and a description
RegistrationKeywords = dict[str, dict[str, object]]
AbundanceTable = FeatureTable[Frequency | RelativeFrequency]
AnyColumn = MetadataColumn[Categorical | Numeric]
Fraction = Float % Range(0, 1, inclusive_end=True)


def create_int_range(minimum: int, maximum: int) -> Any:
    """Return the QIIME 2 type of integers from `minimum` to `maximum`, inclusive."""
    return Int % Range(minimum, maximum, inclusive_end=True)


ARGUMENTS: dict[str, Argument] = {
    "table": (AbundanceTable, "Counts or relative abundances of features in samples."),
    "taxonomy": (FeatureData[Taxonomy], "Each feature's lineage. Without it, IDs that are lineages are read as such."),
    "metadata": (Metadata, "Sample metadata to group and sort by."),
    "groups": (AnyColumn, "Subject or study of each sample. Samples of one group are always held out together."),
    "seed": (create_int_range(0, 2**31 - 1), "Seed for random numbers. The same seed gives the same result."),
    "device": (Str % Choices("auto", "cpu", "cuda"), "Where to compute. 'auto' uses a CUDA GPU if there is one."),
    "threads": (Threads, "CPU threads to use. 0 or 'auto' uses the cores that are available to this job."),
    # Keystones
    "assembly_model": (AssemblyModel, "Assembly rules from `fit-assembly-model`."),
    "assemblages": (FeatureTable[PresenceAbsence], "For designed communities: the taxa added, surviving or not."),
    "phylogeny": (Phylogeny[Rooted], "A tree of the features, for metric 'weighted-unifrac'."),
    "gene_content": (GeneContent, "Gene copy numbers of the features."),
    "keystoneness": (Keystoneness[Structural | Functional], "Each taxon's keystoneness in each sample."),
    "ranking": (FeatureData[KeystoneRanking], "Taxa ranked by median keystoneness."),
    "interactions": (Interactions, "Each taxon's effect on each other one, with its interval and q-value."),
    "habitats": (
        MetadataColumn[Categorical],
        "Each sample's habitat. Assembly rules differ between habitats, so each gets a model of its own.",
    ),
    "method": (
        Str % Choices(*METHOD_CHOICES),
        "The kind of model. cnode2 is the paper's neural ODE, and log-linear a regression of log abundance on "
        "presence. 'auto' takes dynamics only where they clearly predict best, and averages the steady state, cnode2 "
        "and the perceptron (mlp) for designed communities.",
    ),
    "covariates": (List[Str], "Columns of the metadata to adjust for, such as study, batch or age."),
    "ensemble_size": (
        create_int_range(0, 200),
        "Refits on resamples, or posterior draws, which give intervals. 0 is none.",
    ),
    "null_refits": (
        Int % Range(0, 1) | create_int_range(10, 1000),
        "How many null scores make a taxon's null expectation. They are those of the taxa nearest to it in prevalence "
        "and abundance. 0 skips the test.",
    ),
    "max_taxa": (
        create_int_range(2, MAX_MODELED_TAXA),
        "The most taxa to model, commonest first. The rest stay in the composition and get no score.",
    ),
    "metric": (Str % Choices(*METRICS), "How to measure the change in a community."),
    "null": (
        Str % Choices(*NULL_MODELS),
        "What a removal is compared with: the predicted or the observed sample, less the taxon. 'predicted' lets the "
        "model's errors cancel, whereas 'observed' counts them as impact. A log-linear removal starts from the "
        "observed sample, so both are the same.",
    ),
    "min_prevalence": (Fraction, "Rank only taxa that are in at least this share of samples."),
    "min_coverage": (
        Fraction,
        "The least share of a sample's reads that taxa with a gene record must make up. Samples below it get no "
        "functional score, and the action stops if most are.",
    ),
    # Sources
    "ontology": (BiomeOntology, "The tree of biomes."),
    "source_model": (SourceModel, "A model from `fit-source-model` or `reference-model`."),
    "contributions": (SampleData[SourceContributions], "Each sample's share from each biome."),
    "calls": (SampleData[BiomeCalls], "Each sample's likeliest biome, and the deepest one that the model is sure of."),
    "biomes": (AnyColumn, "Each sample's biome: a path such as root:Host:Gut, or a name that only one node has."),
    "objective": (
        Str % Choices("mixture", "classification"),
        "'mixture' gives shares of each sample. 'classification' gives class scores, as the paper does.",
    ),
    "feature_selection": (Bool, "Give the network only the taxa that pass the paper's abundance and forest filters."),
    "match_ids": (Bool, "Match features to the model's by exact ID as well as by lineage."),
    "min_matched": (Fraction, "Stop if less than this share of the whole table's reads matches the model."),
    "source_roles": (List[Str], "The values of the role column that mark a source. By default 'source'."),
    "sink_roles": (List[Str], "The values of the role column that mark a sink. By default 'sink'."),
    "left_out": (List[Str], "Samples that had no role."),
    "time_column": (Str, "A metadata column of times, to show mean shares over."),
    "layer": (create_int_range(1, MAX_LAYERS), "A layer of the ontology. The root is layer 1."),
    # Tasks of pipelines
    "part": (KeystoneMstPart, "This task's share of the work."),
    "parts": (List[KeystoneMstPart], "The tasks' results, in order."),
    "task": (create_int_range(0, 10**6), "Which task this is, from 0."),
    "tasks": (create_int_range(1, 10**6), "How many tasks share the work."),
}
REPORT: Argument = (Visualization, "The report.")
COVARIATE_METADATA: Argument = (Metadata, "Sample metadata, with the columns in `covariates`.")
FITTED_GROUPS: Argument = (AnyColumn, "Each sample's subject. By default, the groups that the model was fitted with.")
ADDITIONAL_COVARIATES: Argument = (List[Str], "Columns of the metadata to adjust for, beside the model's.")


def create_matched_table_types() -> tuple[Argument, Any]:
    """Return an action's `table` argument, and an output type that is `Frequency` or `RelativeFrequency` like it."""
    matched_type = FeatureTable[TypeMatch([Frequency, RelativeFrequency])]
    return (matched_type, ARGUMENTS["table"][1]), matched_type


def override_description(name: str, description: str) -> Argument:
    """Return the type of `ARGUMENTS[name]` with another description."""
    return ARGUMENTS[name][0], description


def declare_signature(function: Callable[..., Any], /, **overrides: Argument) -> dict[str, Any]:
    """Build the keywords of `register_function` that describe a function's inputs and parameters.

    Parameters
    ----------
    function : callable
        The action. Each of its arguments is looked up by name in `overrides`, and then in `ARGUMENTS`.
    **overrides : tuple of (QIIME 2 type, str)
        Arguments that are specific to this action.

    Returns
    -------
    dict
        `function`, `inputs`, `parameters` and their descriptions. Arguments with a semantic type are inputs.
    """
    names = [name for name in signature(function).parameters if name not in ("ctx", "output_dir")]
    arguments = {name: ARGUMENTS[name] for name in names if name not in overrides} | overrides
    inputs = {name: argument for name, argument in arguments.items() if is_semantic_type(argument[0])}
    parameters = {name: argument for name, argument in arguments.items() if name not in inputs}
    return {"function": function} | _build_keywords("input", inputs) | _build_keywords("parameter", parameters)


def declare_outputs(*names: str, **overrides: Argument) -> RegistrationKeywords:
    """Build `outputs` and `output_descriptions`, in order: `names` from `ARGUMENTS`, then `overrides`."""
    return _build_keywords("output", {name: ARGUMENTS[name] for name in names} | overrides)


def _build_keywords(kind: str, arguments: dict[str, Argument]) -> RegistrationKeywords:
    return {
        f"{kind}s": {name: qiime_type for name, (qiime_type, _) in arguments.items()},
        f"{kind}_descriptions": {name: description for name, (_, description) in arguments.items()},
    }
