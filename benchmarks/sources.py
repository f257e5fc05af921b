"""Source-tracking accuracy on real data, with the default configuration."""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.config import SourceConfig
from q2_keystone_mst.core.sources.estimator import SourceTracker
from q2_keystone_mst.core.sources.evaluation.metrics import compute_layer_calls, compute_layer_curves
from q2_keystone_mst.core.sources.features.encoder import FeatureEncoder
from q2_keystone_mst.core.sources.ontology.tree import Ontology
from q2_keystone_mst.core.sources.results.contributions import extract_layer
from q2_keystone_mst.core.stats.randomness import create_rng

from . import baselines, corpus, datasets
from .trackers import create_tracker, wrap_model

FAECES = "root:Host-associated:Human:Digestive_system:Large_intestine:Fecal"
TRANSFER_FAMILY_COUNTS = (2, 5, 20)
TRANSFER_SEED_COUNT = 6
_OVERLAPPING_CORPUS_DATA_SETS = {"emp-2k": ("emp-2k",), "human-sites": ("microbeds", "american-gut")}


class Study(NamedTuple):
    """A labelled data set. `metadata` is in the order of `table`, and has the folds if the data set defines any."""

    table: Table
    ontology: Ontology
    metadata: pd.DataFrame
    taxonomy: pd.Series


@cache
def load_study(name: str) -> Study:
    """Load the data set `name`."""
    table = datasets.load_table(name)
    metadata = datasets.load_metadata(name).loc[table.samples].rename_axis("sample-id")
    if (datasets.get_directory(name) / "folds.tsv").exists():
        metadata = metadata.join(datasets.load_frame(name, "folds.tsv").add_suffix("_fold"))
    return Study(table, Ontology(metadata["biome"]), metadata, datasets.load_taxonomy(name))


def build_held_out_config(name: str) -> SourceConfig:
    """Build a configuration whose reference model is trained without the studies of the data set `name`."""
    return corpus.build_config_without(corpus.get_studies(*_OVERLAPPING_CORPUS_DATA_SETS[name]))


@cache
def _fit_human_sites() -> SourceTracker:
    """Fit a tracker to all of human-sites except random fold 0."""
    table, ontology, metadata, taxonomy = load_study("human-sites")
    training_table = table.take((metadata["random_fold"] != 0).to_numpy())
    tracker = create_tracker(config=build_held_out_config("human-sites"))
    return tracker.fit(training_table, metadata["biome"], taxonomy, ontology=ontology)


def compute_top1_accuracy(layer: int, ontology: Ontology, estimates: np.ndarray, nodes: np.ndarray) -> float:
    """Compute top-1 accuracy among the nodes of `layer`, over the samples that are labelled at least that deep."""
    is_in_layer = ontology.layers == layer
    is_labelled = ontology.layers[nodes] >= layer
    predicted = estimates[is_labelled][:, is_in_layer].argmax(axis=1)
    expected = ontology.ancestry[nodes[is_labelled]][:, is_in_layer].argmax(axis=1)
    return (predicted == expected).mean()


def _score_emp_folds(split: str, is_flat: bool = False, **parameters: Any) -> pd.Series:
    """Cross-validate a tracker with these constructor `parameters` on emp-2k's 'random' or 'study' folds."""
    table, _, metadata, taxonomy = load_study("emp-2k")
    biomes = metadata["biome"].str.rpartition(":")[2] if is_flat else metadata["biome"]
    groups = metadata["study"] if split == "study" else None
    tracker = create_tracker(config=build_held_out_config("emp-2k"), **parameters)
    scores = tracker.evaluate(table, biomes, taxonomy, groups, fold_column=metadata[f"{split}_fold"]).iloc[-1].copy()
    # As for the baselines, the denominator is all samples: one whose biome was not in training counts as an error.
    scores["top1"] *= scores["samples"] / len(table)
    return scores.reindex(["top1", "auc", "f_max", "misassigned", "coverage_when_present"])


def cross_validate_emp() -> pd.DataFrame:
    """Cross-validate on emp-2k at layer 4, pooling eight folds. With folds of whole studies, `groups` is the study."""
    rows = {
        (split, objective): _score_emp_folds(split, objective=objective)
        for split in ("random", "study")
        for objective in ("mixture", "classification")
    }
    rows["random", "classification, flat ontology"] = _score_emp_folds(
        "random", is_flat=True, objective="classification"
    )
    rows["random", "classification, feature selection"] = _score_emp_folds(
        "random", objective="classification", feature_selection=True
    )
    return pd.DataFrame(rows).T


def cross_validate_emp_baselines() -> pd.DataFrame:
    """Cross-validate other methods on the same folds. The forest is q2-sample-classifier's default estimator."""
    table, ontology, metadata, taxonomy = load_study("emp-2k")
    nodes = ontology.find_nodes(metadata["biome"])
    one_hot = np.eye(len(ontology))
    abundances = table.relative_abundances.astype(np.float32)
    encoder = FeatureEncoder.fit(table, taxonomy, np.zeros(len(table), int))
    clade_sums = abundances @ encoder.build_clade_matrix(encoder.training_matching)

    def predict_by_classifier(classifier: Any, inputs: sparse.csr_matrix, is_training: np.ndarray) -> np.ndarray:
        classifier.fit(inputs[is_training], nodes[is_training])
        return classifier.predict_proba(inputs[~is_training]) @ one_hot[classifier.classes_]

    def predict_by_neighbor(find_nearest: Any, inputs: sparse.csr_matrix, is_training: np.ndarray) -> np.ndarray:
        return one_hot[nodes[is_training][find_nearest(inputs[is_training], inputs[~is_training])]]

    def predict_by_mixture(fit_weights: Any, inputs: sparse.csr_matrix, is_training: np.ndarray) -> np.ndarray:
        weights = fit_weights(inputs[is_training].toarray(), inputs[~is_training].toarray(), 30)
        return weights @ one_hot[nodes[is_training]]

    methods = {
        "forest of 100 trees": (predict_by_classifier, RandomForestClassifier(random_state=0), abundances),
        "logistic regression": (predict_by_classifier, LogisticRegression(C=3, max_iter=200), clade_sums.power(0.25)),
        "Jensen-Shannon neighbour": (predict_by_neighbor, baselines.find_nearest_by_jensen_shannon, abundances),
        "UniFrac neighbour": (predict_by_neighbor, baselines.find_nearest_by_unifrac, clade_sums),
        "FEAST-style fit": (predict_by_mixture, baselines.fit_mixture_weights, abundances),
    }
    rows = {}
    for name, (predict, method, inputs) in methods.items():
        for split in ("random", "study"):
            folds = metadata[f"{split}_fold"].to_numpy()
            estimates = np.zeros((len(table), len(ontology)))
            for fold in range(8):
                estimates[folds == fold] = predict(method, inputs, folds != fold)
            calls = compute_layer_calls(ontology, estimates, nodes, 4)
            scores = compute_layer_curves(estimates, calls)[1].compute_scores()
            top1 = (calls["true"] == calls["called"]).mean()
            rows[split, name] = {"top1": top1, "auc": scores["auc"], "f_max": scores["f_max"]}
    return pd.DataFrame.from_dict(rows, orient="index").sort_index(level=0, sort_remaining=False)


def measure_human_sites() -> pd.DataFrame:
    """Measure top-1 accuracy on human-sites' random split, of the largest proportion and of the class scores."""
    table, ontology, metadata, taxonomy = load_study("human-sites")
    test_table = table.take((metadata["random_fold"] == 0).to_numpy())
    nodes = ontology.find_nodes(test_table.get_labels(metadata["biome"]))
    model = _fit_human_sites().model_
    no_network = replace(build_held_out_config("human-sites"), prior_floor=1e3, assignment_floor=1e3)
    trackers = {
        "proportions": _fit_human_sites(),
        "proportions, with no network": wrap_model(model, config=no_network),
        "class scores": wrap_model(replace(model, objective="classification")),
    }
    rows = {}
    for name, tracker in trackers.items():
        estimates = tracker.predict_proportions(test_table, taxonomy).to_numpy()
        rows[name] = {f"layer {layer}": compute_top1_accuracy(layer, ontology, estimates, nodes) for layer in (4, 5, 6)}
    return pd.DataFrame.from_dict(rows, orient="index")


def compare_taxonomies() -> pd.DataFrame:
    """Track 202 stool samples under three reference databases, with the Greengenes model of human-sites."""
    layers = {}
    rows = {}
    for database in ("greengenes", "silva", "greengenes2"):
        table = datasets.load_table("three-taxonomies", database)
        result = _fit_human_sites().predict_proportions(table, full_output=True)
        layer = extract_layer(result.proportions, 6)
        layers[database] = layer
        rows[database] = {
            "matched": result.matched["matched"].mean(),
            "called faecal": (layer.drop(columns="Unknown").idxmax(axis=1) == FAECES).mean(),
            "mean faecal proportion": layer[FAECES].mean(),
            "Unknown": layer["Unknown"].mean(),
            "mean difference from Greengenes": (layer - layers["greengenes"]).abs().max(axis=1).mean(),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def measure_transfer() -> pd.DataFrame:
    """Measure top-1 accuracy on backhed-infants' four ages from a few families, with and without transfer; 6 draws."""
    table, _, metadata, taxonomy = load_study("backhed-infants")
    ages = metadata["biome"].str.split(":").str[1]
    rows = {}
    for family_count in TRANSFER_FAMILY_COUNTS:
        runs = []
        for seed in range(TRANSFER_SEED_COUNT):
            families = create_rng(seed).permutation(metadata["family"].unique())[:family_count]
            is_training = metadata["family"].isin(families).to_numpy()
            accuracy = {}
            for name, pretrained in (("random start", None), ("transferred", SourceTracker.load_reference())):
                tracker = create_tracker(objective="classification")
                tracker.fit(table.take(is_training), ages, taxonomy, ontology=Ontology(ages), pretrained=pretrained)
                predicted = tracker.predict_proportions(table.take(~is_training)).drop(columns="root").idxmax(axis=1)
                accuracy[name] = (predicted == "root:" + ages[~is_training]).mean()
            runs.append({**accuracy, "transfer wins": accuracy["transferred"] > accuracy["random start"]})
        rows[f"{family_count} families"] = pd.DataFrame(runs).mean()
    return pd.DataFrame(rows).T


SIMULATED: list = []
REAL = [cross_validate_emp, cross_validate_emp_baselines, measure_human_sites, compare_taxonomies, measure_transfer]
