"""The run time of every action, through the Python API and the `qiime` command, on real inputs."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import qiime2
from qiime2.sdk import PluginManager

from q2_keystone_mst.actions.views import table_to_biom
from q2_keystone_mst.core.keystones.communities import Communities
from q2_keystone_mst.core.keystones.scoring.scores import build_score_table
from q2_keystone_mst.core.stats.randomness import create_rng

from . import datasets
from .measure import measure_command, time_call

# An action and its arguments on each line. $name is an input or an earlier output, and @name a metadata column.
CALLS = """
simulate_communities samples=$sample_count planted_keystones=1 depth=10000
validate_keystones table=$table truth=$structural_truth
plot_validation validation=$validation
fit_assembly_model table=$cohort
predict_composition assembly_model=$assembly_model table=$cohort
predict_intervals assembly_model=$assembly_model table=$cohort training_table=$cohort
infer_interactions assembly_model=$assembly_model table=$cohort
pairwise_keystoneness assembly_model=$assembly_model table=$cohort
functional_keystoneness assembly_model=$assembly_model table=$cohort gene_content=$genes
function_sensitivity assembly_model=$assembly_model table=$cohort gene_content=$genes
collapse_gene_content gene_content=$genes taxonomy=$cohort_taxonomy level=6 table=$cohort
structural_keystoneness assembly_model=$assembly_model table=$cohort
rank_keystones keystoneness=$keystoneness
test_keystones assembly_model=$assembly_model table=$cohort
identify_keystones table=$cohort
compare_keystones keystoneness=$keystoneness column=@health
plot_keystones keystoneness=$keystoneness
plot_assembly_model assembly_model=$assembly_model
plot_comparison comparison=$comparison
identify_sources table=$study metadata=$metadata taxonomy=$taxonomy
build_ontology metadata=$metadata columns=biome
fit_source_model table=$sources ontology=$ontology biomes=@biome taxonomy=$taxonomy
transfer_source_model source_model=$source_model table=$sources ontology=$ontology biomes=@biome taxonomy=$taxonomy
track_sources source_model=$source_model table=$sinks
extract_layer contributions=$contributions layer=3
attribute_taxa source_model=$source_model table=$sinks
trace_keystones keystoneness=$sink_scores attribution=$attribution
simulate_mixtures table=$sources ontology=$ontology biomes=@biome
evaluate_sources table=$sources ontology=$ontology biomes=@biome folds=2
plot_contributions contributions=$contributions
reference_model
identify_biomes table=$sinks taxonomy=$taxonomy
plot_calls calls=$calls contributions=$contributions
plot_evaluation evaluation=$evaluation
plot_ontology ontology=$ontology biomes=@biome
"""


def _load_inputs(cohort_name: str, study_name: str, simulated_sample_count: int) -> dict[str, Any]:
    """Load the values that `CALLS` refers to: a cohort for keystones, and a study for source tracking."""
    cohort = datasets.load_table(cohort_name)
    study = datasets.load_table(study_name)
    metadata = datasets.load_metadata(study_name).loc[study.samples]
    is_sink = (metadata["role"] == "sink").to_numpy() if "role" in metadata else np.arange(len(study)) % 3 == 0
    tables = {"cohort": cohort, "study": study, "sources": study.take(~is_sink), "sinks": study.take(is_sink)}
    views = {name: ("FeatureTable[Frequency]", table_to_biom(table)) for name, table in tables.items()}
    for name, dataset in (("taxonomy", study_name), ("cohort_taxonomy", cohort_name)):
        views[name] = "FeatureData[Taxonomy]", datasets.load_taxonomy(dataset).rename_axis("Feature ID")
    sinks = Communities.from_table(tables["sinks"])
    views["sink_scores"] = "Keystoneness[Structural]", build_score_table(sinks, sinks.observed / 10, sinks.observed > 0)
    if (datasets.get_directory(cohort_name) / "gene-content.tsv.gz").exists():
        genes = datasets.load_frame(cohort_name, "gene-content.tsv.gz").T
    else:
        genes = pd.DataFrame(create_rng(0).poisson(0.4, (len(cohort.features), 6000)), cohort.features)
    views["genes"] = "GeneContent", genes
    roles = pd.DataFrame({"role": np.where(is_sink, "sink", "source")}, study.samples)
    roles["biome"] = metadata["biome"][~is_sink]
    health = pd.DataFrame({"health": np.resize(["case", "control"], len(cohort))}, cohort.samples)
    return {
        "sample_count": simulated_sample_count,
        "metadata": qiime2.Metadata(pd.concat([roles, health]).rename_axis("sample-id")),
        **{name: qiime2.Artifact.import_data(*view) for name, view in views.items()},
    }


def _resolve_argument(name: str, text: str, inputs: dict[str, Any], directory: str) -> tuple[Any, list[str]]:
    """Return an argument's value for the Python API, and its command-line arguments."""
    option = name.replace("_", "-")
    if text.startswith("@"):
        options = [f"--m-{option}-file", "metadata.tsv", f"--m-{option}-column", text[1:]]
        return inputs["metadata"].get_column(text[1:]), options
    if not text.startswith("$"):
        return int(text) if text.isdigit() else [text], [f"--p-{option}", text]
    value = inputs[text[1:]]
    if isinstance(value, qiime2.Metadata):
        return value, [f"--m-{option}-file", "metadata.tsv"]
    if isinstance(value, qiime2.Artifact):
        return value, [f"--i-{option}", value.save(str(Path(directory, str(value.uuid))))]
    return value, [f"--p-{option}", str(value)]


def _time_actions(inputs: dict[str, Any]) -> pd.DataFrame:
    actions = PluginManager().plugins["keystone-mst"].actions
    rows = {}
    with tempfile.TemporaryDirectory() as directory:
        inputs["metadata"].save(f"{directory}/metadata.tsv")
        for action, *assignments in map(str.split, CALLS.strip().splitlines()):
            arguments = {}
            command = ["qiime", "keystone-mst", action.replace("_", "-"), "--output-dir", action]
            for name, text in (assignment.split("=") for assignment in assignments):
                arguments[name], options = _resolve_argument(name, text, inputs, directory)
                command += options
            seconds, outputs = time_call(actions[action], **arguments)
            inputs |= outputs._asdict()
            rows[action.replace("_", "-")] = (seconds, *measure_command(command, directory))
    return pd.DataFrame.from_dict(rows, orient="index", columns=["API, s", "command, s", "MB"]).round(1)


def time_small_inputs() -> pd.DataFrame:
    """Time each action on parkinsons-asv (300 samples, with genes), sourcetracker-knights (305) and 200 simulated."""
    return _time_actions(_load_inputs("parkinsons-asv", "sourcetracker-knights", 200))


def time_large_inputs() -> pd.DataFrame:
    """Time each action on metaml-stool (1,923 samples, 6,000 random genes), human-sites (15,576), 2,000 simulated."""
    return _time_actions(_load_inputs("metaml-stool", "human-sites", 2000))


SIMULATED = []
REAL = [time_small_inputs, time_large_inputs]
