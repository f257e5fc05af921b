"""Export every public action's outputs on small tables, and compare the exports of two checkouts.

    PYTHONPATH=OLD_CHECKOUT python benchmarks/outputs.py export OLD_CHECKOUT old
    PYTHONPATH=NEW_CHECKOUT python benchmarks/outputs.py export NEW_CHECKOUT new
    python benchmarks/outputs.py compare old new

This script reaches the plugin only through QIIME 2 and imports no other benchmark, so it runs against any checkout.
"""

import argparse
import json
import os
import sys
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import biom
import numpy as np
import pandas as pd
import qiime2
import skbio
from qiime2.sdk import PluginManager

import q2_keystone_mst

METHODS = ["auto", "cnode2", "steady-state", "mlp", "log-linear"]


class Exporter:
    """Runs actions on one CPU thread, and exports each output to `directory/label/output_name`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.actions = PluginManager().plugins["keystone-mst"].actions
        self.called_actions: set[str] = set()

    def run(self, case: str, action_name: str, **arguments: Any) -> Any:
        """Run an action, export its outputs and their DataFrame views, and return its results."""
        action = self.actions[action_name]
        resources = {"threads": 1, "device": "cpu"}
        arguments |= {name: value for name, value in resources.items() if name in action.signature.parameters}
        call_directory = self.directory / case / action_name
        call_directory.mkdir(parents=True)
        start = time.process_time()
        results = action(**arguments)
        for name, output in results._asdict().items():
            output.export_data(call_directory / name)
            if isinstance(output, qiime2.Artifact):
                _export_views(output, call_directory / name)
        self.called_actions.add(action_name)
        print(f"{time.process_time() - start:6.1f} s  {case}/{action_name}", flush=True)
        return results


def _export_views(artifact: qiime2.Artifact, directory: Path) -> None:
    """Write the DataFrame and Metadata views that the artifact's format has a transformer for."""
    view_types = PluginManager().transformers[artifact.format]
    if pd.DataFrame in view_types:
        artifact.view(pd.DataFrame).to_csv(directory / "view-dataframe.tsv", sep="\t")
    if qiime2.Metadata in view_types:
        artifact.view(qiime2.Metadata).save(str(directory / "view-metadata.tsv"))


def _get_directory(name: str) -> Path:
    return next(Path(os.environ["KEYSTONE_MST_DATA"]).glob(f"*/{name}"))


def _load_frame(name: str, file_name: str) -> pd.DataFrame:
    return pd.read_csv(_get_directory(name) / file_name, sep="\t", index_col=0)


def _load_counts(name: str) -> pd.DataFrame:
    path = _get_directory(name) / "table.biom"
    if path.exists():
        return biom.load_table(str(path)).to_dataframe(dense=True).T
    return _load_frame(name, "table.tsv.gz").T


def _select_common_taxa(counts: pd.DataFrame, taxon_count: int) -> pd.DataFrame:
    """Keep the `taxon_count` most abundant taxa, and the samples that have three or more of them."""
    counts = counts[counts.div(counts.sum(axis=1), axis=0).sum().nlargest(taxon_count).index]
    return counts[(counts > 0).sum(axis=1) >= 3]


def _import_table(counts: pd.DataFrame, content: str = "Frequency") -> qiime2.Artifact:
    table = biom.Table(counts.T.to_numpy(float), counts.columns.astype(str), counts.index)
    return qiime2.Artifact.import_data(f"FeatureTable[{content}]", table)


def _import_taxonomy(name: str) -> qiime2.Artifact:
    lineages = _load_frame(name, "taxonomy.tsv")["Taxon"].rename(index=str).rename_axis("Feature ID")
    return qiime2.Artifact.import_data("FeatureData[Taxonomy]", lineages)


def _to_metadata(frame: pd.DataFrame) -> qiime2.Metadata:
    return qiime2.Metadata(frame.rename_axis("sample-id"))


def export_simulations(exporter: Exporter) -> None:
    """Run every keystone method on simulated communities."""
    size = {"taxa": 12, "samples": 60, "richness": 7, "genes": 30, "depth": 5000}
    exporter.run("consumer-resource", "simulate_communities", dynamics="consumer-resource", **size)
    simulation = exporter.run("simulated", "simulate_communities", planted_keystones=1, **size)
    table = simulation.table
    taxa = table.view(biom.Table).ids("observation").tolist()
    for method in METHODS:
        case = f"simulated-{method}"
        model = exporter.run(case, "fit_assembly_model", table=table, method=method, ensemble_size=3).assembly_model
        inputs = {"assembly_model": model, "table": table}
        scores = exporter.run(case, "structural_keystoneness", **inputs).keystoneness
        exporter.run(case, "functional_keystoneness", gene_content=simulation.gene_content, **inputs)
        exporter.run(case, "function_sensitivity", gene_content=simulation.gene_content, **inputs)
        exporter.run(case, "pairwise_keystoneness", top=4, **inputs)
        exporter.run(case, "predict_composition", remove=taxa[:1], add=taxa[1:2], **inputs)
        exporter.run(case, "predict_intervals", training_table=table, remove=taxa[:1], **inputs)
        exporter.run(case, "rank_keystones", keystoneness=scores)
    exporter.run("simulated", "structural_keystoneness", metric="jensenshannon", null="observed", **inputs)
    exporter.run("simulated", "validate_keystones", table=table, truth=simulation.structural_truth, keystoneness=scores)
    exporter.run("simulated", "identify_keystones", table=table, method="steady-state", ensemble_size=2)


def export_cohort(exporter: Exporter) -> None:
    """Run the keystone actions on part of a real cohort, with a tree, genes, and made-up subjects and covariates."""
    name = "parkinsons-asv"
    counts = _select_common_taxa(_load_counts(name).iloc[::2], 40)
    frame = _load_frame(name, "metadata.tsv").loc[counts.index]
    rng = np.random.default_rng(0)
    frame["age"] = rng.normal(60, 10, len(frame)).round()
    frame["batch"] = rng.choice(["a", "b", "c"], len(frame))
    frame["subject"] = frame["disease"] + (frame.groupby("disease").cumcount() // 2).astype(str)
    metadata = _to_metadata(frame)
    table = _import_table(counts)
    taxonomy = _import_taxonomy(name)
    tree = skbio.TreeNode.read(str(_get_directory(name) / "tree.nwk")).shear(counts.columns)
    phylogeny = qiime2.Artifact.import_data("Phylogeny[Rooted]", tree)
    genes = _load_frame(name, "gene-content.tsv.gz").T.reindex(counts.columns).dropna().iloc[:, :60]
    gene_content = qiime2.Artifact.import_data("GeneContent", genes)
    design = {"groups": metadata.get_column("subject"), "metadata": metadata, "covariates": ["age", "batch"]}
    disease = metadata.get_column("disease")

    options = {"taxonomy": taxonomy, "gene_content": gene_content, "ensemble_size": 3, "max_taxa": 35}
    results = exporter.run("cohort", "identify_keystones", table=table, **options, **design)
    inputs = {"assembly_model": results.assembly_model, "table": table}
    unifrac = {"phylogeny": phylogeny, "metric": "weighted-unifrac"}
    exporter.run("cohort", "structural_keystoneness", **unifrac, **inputs)
    exporter.run("cohort", "pairwise_keystoneness", top=5, **unifrac, **inputs, **design)
    exporter.run("cohort", "test_keystones", ensemble_size=2, **inputs, **design)
    exporter.run("cohort", "predict_composition", metadata=metadata, **inputs)
    exporter.run("cohort", "predict_intervals", training_table=table, metadata=metadata, **inputs)
    exporter.run("cohort", "collapse_gene_content", gene_content=gene_content, taxonomy=taxonomy, level=5, table=table)
    interactions = exporter.run("cohort", "infer_interactions", taxonomy=taxonomy, **inputs, **design).interactions
    scores = {"keystoneness": results.keystoneness}
    exporter.run("cohort", "plot_keystones", ranking=results.ranking, interactions=interactions, **scores)
    exporter.run("cohort", "plot_assembly_model", assembly_model=results.assembly_model, taxonomy=taxonomy)
    options = {"column": disease, "permutations": 199, **scores}
    exporter.run("cohort-scores-only", "compare_keystones", **options)
    comparison = exporter.run("cohort", "compare_keystones", table=table, **options, **design).comparison
    exporter.run("cohort", "plot_comparison", comparison=comparison, taxonomy=taxonomy)

    inputs = {"table": table, "habitats": disease}
    results = exporter.run("habitats", "identify_keystones", method="log-linear", ensemble_size=2, **inputs)
    inputs["assembly_model"] = results.assembly_model
    exporter.run("habitats", "infer_interactions", **inputs)
    exporter.run("habitats", "pairwise_keystoneness", top=4, **inputs)
    exporter.run("habitats", "predict_intervals", training_table=table, **inputs)
    exporter.run("habitats", "functional_keystoneness", gene_content=gene_content, metric="jensenshannon", **inputs)
    exporter.run("habitats", "fit_assembly_model", table=table, habitats=disease, method="mlp")


def export_synthetic_community(exporter: Exporter) -> None:
    """Run the keystone actions on cultures with a known inoculum."""
    name = "friedman-soil"
    counts = _load_counts(name).iloc[::4]
    inoculum = _load_frame(name, "inoculum.tsv.gz").T.loc[counts.index] > 0
    groups = _to_metadata(_load_frame(name, "metadata.tsv")).get_column("community")
    inputs = {"table": _import_table(counts), "assemblages": _import_table(inoculum, "PresenceAbsence")}
    validation = exporter.run("synthetic", "validate_keystones", method="steady-state", folds=2, **inputs).validation
    exporter.run("synthetic", "plot_validation", validation=validation)
    exporter.run("synthetic", "fit_assembly_model", method="log-linear", groups=groups, **inputs)
    model = exporter.run("synthetic", "identify_keystones", groups=groups, ensemble_size=2, **inputs).assembly_model
    exporter.run("synthetic", "infer_interactions", assembly_model=model, groups=groups, **inputs)
    exporter.run("synthetic", "pairwise_keystoneness", assembly_model=model, groups=groups, **inputs)
    exporter.run("synthetic", "predict_intervals", assembly_model=model, training_table=inputs["table"], **inputs)


def export_sources(exporter: Exporter) -> None:
    """Run the source-tracking actions on a quarter of SourceTracker's study, and trace its keystones."""
    name = "sourcetracker-knights"
    counts = _select_common_taxa(_load_counts(name).iloc[::4], 200)
    frame = _load_frame(name, "metadata.tsv").loc[counts.index]
    frame["subject"] = frame["env"] + (frame.groupby("env").cumcount() // 2).astype(str)
    is_source = frame["role"] == "source"
    frame["biome"] = frame["biome"].where(is_source)
    metadata = _to_metadata(frame)
    taxonomy = _import_taxonomy(name)
    sources = _import_table(counts[is_source])
    sinks = _import_table(counts[~is_source])

    study = _import_table(counts)
    results = exporter.run("sources", "identify_sources", table=study, metadata=metadata, taxonomy=taxonomy)
    ontology = exporter.run("sources", "build_ontology", metadata=metadata, columns=["biome"]).ontology
    labels = {"ontology": ontology, "biomes": metadata.get_column("biome")}
    training = {"table": sources, "groups": metadata.get_column("subject"), **labels}
    exporter.run("sources", "plot_ontology", **labels)
    exporter.run("sources", "plot_contributions", contributions=results.contributions, metadata=metadata)
    exporter.run("sources", "extract_layer", contributions=results.contributions, layer=3)
    mixtures = exporter.run("sources", "simulate_mixtures", mixtures=10, **training).mixed_table
    exporter.run("sources", "track_sources", source_model=results.source_model, table=mixtures, taxonomy=taxonomy)
    evaluation = exporter.run("sources", "evaluate_sources", taxonomy=taxonomy, folds=2, **training).evaluation
    exporter.run("sources", "plot_evaluation", evaluation=evaluation)

    options = {"objective": "classification", "feature_selection": True, "taxonomy": taxonomy}
    classifier = exporter.run("classifier", "fit_source_model", **options, **training).source_model
    exporter.run("classifier", "track_sources", source_model=classifier, table=sinks)

    reference = exporter.run("reference", "reference_model").source_model
    biomes = exporter.run("reference", "identify_biomes", table=sinks, taxonomy=taxonomy)
    exporter.run("reference", "plot_calls", calls=biomes.calls, contributions=biomes.contributions, metadata=metadata)
    exporter.run("reference", "transfer_source_model", source_model=reference, taxonomy=taxonomy, **training)

    table = _import_table(_select_common_taxa(counts, 40))
    inputs = {"source_model": results.source_model, "table": table}
    attribution = exporter.run("tracing", "attribute_taxa", subtract=["Soil"], **inputs).attribution
    keystones = exporter.run("tracing", "identify_keystones", table=table, method="log-linear", ensemble_size=0)
    inputs = {"keystoneness": keystones.keystoneness, "ranking": keystones.ranking}
    exporter.run("tracing", "trace_keystones", attribution=attribution, **inputs)
    contributions = exporter.run("tracing", "track_sources", source_model=results.source_model, table=table)[0]
    options = {"contributions": contributions, "layer": 2, "method": "log-linear", "ensemble_size": 0}
    exporter.run("biome-habitats", "identify_keystones", table=table, **options)


def export_pairs(exporter: Exporter) -> None:
    """Track the infants of eight families to their own mothers."""
    name = "backhed-infants"
    frame = _load_frame(name, "metadata.tsv")
    frame = frame[frame["family"].isin(frame["family"].unique()[:8])].copy()
    is_mother = frame["biome"].str.contains("mother")
    frame["age"] = pd.factorize(frame["biome"].str.split(":").str[1])[0]
    frame["role"] = np.where(is_mother, "source", "sink")
    frame["biome"] = pd.Series("mother", frame.index).where(is_mother)
    table = _import_table(_select_common_taxa(_load_counts(name).loc[frame.index], 150))
    options = {"pair_column": "family", "time_column": "age"}
    exporter.run("pairs", "identify_sources", table=table, metadata=_to_metadata(frame), **options)


def export_negative_controls(exporter: Exporter) -> None:
    """Subtract negative controls from a dilution series, by batch."""
    name = "salter-dilutions"
    counts = _load_counts(name)
    frame = _load_frame(name, "metadata.tsv").loc[counts.index]
    metadata = _to_metadata(frame)
    ontology = exporter.run("blanks", "build_ontology", metadata=metadata, columns=["biome"]).ontology
    inputs = {"table": _import_table(counts[frame["role"] == "source"]), "biomes": metadata.get_column("biome")}
    model = exporter.run("blanks", "fit_source_model", ontology=ontology, **inputs).source_model
    options = {"subtract": ["Blank"], "batches": metadata.get_column("laboratory"), "max_removed": 1.0}
    exporter.run("blanks", "attribute_taxa", source_model=model, table=_import_table(counts), **options)


EXPORTS = [
    export_simulations,
    export_cohort,
    export_synthetic_community,
    export_sources,
    export_pairs,
    export_negative_controls,
]


def export_outputs(checkout: Path, directory: Path) -> bool:
    """Export all outputs to `directory`, and return whether every case and every public action ran."""
    imported = Path(q2_keystone_mst.__file__).resolve().parents[1]
    if imported != checkout.resolve():
        raise SystemExit(f"The plugin was imported from {imported}. Set PYTHONPATH={checkout}.")
    warnings.simplefilter("ignore")
    exporter = Exporter(directory)
    failure_count = 0
    for export in EXPORTS:
        try:
            export(exporter)
        except Exception:
            traceback.print_exc()
            failure_count += 1
    public_actions = {name for name in exporter.actions if not name.startswith("_")}
    missing_actions = sorted(public_actions - exporter.called_actions)
    print(f"{failure_count} failed cases. Of {len(public_actions)} public actions, not run: {missing_actions}.")
    return not failure_count and not missing_actions


def _flatten_json(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each scalar, list of scalars or empty container of a JSON document, with its path."""
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from _flatten_json(item, f"{key}/{name}")
    else:
        yield key, value


def _read_fields(path: Path) -> dict[str, Any]:
    """Read a file's contents by field. Only a BIOM file's creation date and generator are left out."""
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return {**arrays, "dtypes": {name: str(arrays[name].dtype) for name in arrays}}
    if path.suffix == ".biom":
        table = biom.load_table(str(path))
        return {"samples": table.ids(), "features": table.ids("observation"), "values": table.matrix_data.toarray()}
    if path.suffix == ".json" or path.name == "data.js":
        text = path.read_text()
        return dict(_flatten_json(json.loads(text[text.index("{") : text.rindex("}") + 1])))
    if path.suffix == ".tsv":
        frame = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)
        return {"header": list(frame), **frame.to_dict("list")}
    return {"lines": path.read_bytes().split(b"\n")}


def _describe_change(old: Any, new: Any) -> str | None:
    """Return None if two fields are equal, and otherwise their largest numerical difference, if they have one."""
    old = np.asarray(old)
    new = np.asarray(new)
    if old.shape != new.shape:
        return f"shape {old.shape} to {new.shape}"
    is_changed = (old != new) & ~(pd.isna(old) & pd.isna(new))
    if not is_changed.any():
        return None
    try:
        return f"by up to {np.abs(old[is_changed].astype(float) - new[is_changed].astype(float)).max():.2g}"
    except (TypeError, ValueError):
        return f"in {is_changed.sum()} of {is_changed.size} values"


def compare_files(old_path: Path, new_path: Path) -> list[str]:
    """Describe each field that was removed, added or changed."""
    old = _read_fields(old_path)
    new = _read_fields(new_path)
    changes = [f"{key} removed" for key in old if key not in new] + [f"{key} added" for key in new if key not in old]
    for key in old:
        if key in new and (change := _describe_change(old[key], new[key])):
            changes.append(f"{key} changed {change}")
    return changes


def compare_outputs(old_directory: Path, new_directory: Path) -> bool:
    """Print the files that differ between two exports, and return whether there are files and none differs."""
    old_files, new_files = (
        {path.relative_to(directory) for path in directory.rglob("*") if path.is_file()}
        for directory in (old_directory, new_directory)
    )
    counts: Counter[str] = Counter()
    for path in sorted(old_files | new_files):
        if path not in old_files & new_files:
            changes = ["file removed" if path in old_files else "file added"]
        elif (old_directory / path).read_bytes() == (new_directory / path).read_bytes():
            counts["equal bytes"] += 1
            continue
        else:
            changes = compare_files(old_directory / path, new_directory / path)
        counts["different" if changes else "equal contents"] += 1
        if changes:
            print(f"{path}: {len(changes)} changes: {'; '.join(changes[:5])}")
    print(f"{counts.total()} files: {dict(counts)}")
    return bool(counts) and not counts["different"]


def main() -> None:
    """Run the `export` or `compare` command, and exit with status 1 on a failure or a difference."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["export", "compare"])
    parser.add_argument("paths", nargs=2, type=Path, help="a checkout and a new directory, or two exports")
    arguments = parser.parse_args()
    command = export_outputs if arguments.command == "export" else compare_outputs
    sys.exit(0 if command(*arguments.paths) else 1)


if __name__ == "__main__":
    main()
