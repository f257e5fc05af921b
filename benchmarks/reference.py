"""Accuracy of the reference model on held-out studies."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.classifier.network import compute_network_inputs
from q2_keystone_mst.core.sources.config import REFERENCE_CONFIG
from q2_keystone_mst.core.sources.model import SourceModel
from q2_keystone_mst.core.sources.ontology.tree import get_node_name
from q2_keystone_mst.core.sources.reference.loading import load_reference
from q2_keystone_mst.core.sources.reference.training import NEGATIVE_CONTROL_PATH, Corpus, train_reference
from q2_keystone_mst.core.stats.randomness import assign_folds, create_rng

from . import datasets
from .corpus import get_tuning_mask, load_corpus
from .trackers import wrap_model

FOLD_COUNT = 5
# Overrides of the training configuration, by variant.
ABLATIONS: dict[str, dict[str, Any]] = {
    "default": {},
    "no dropout of inputs": {"input_dropout": 0},
    "no adjustment for the database": {"database_adjustment": 0},
    "names of any one study": {"min_studies_per_taxon": 1},
    "no mock communities": {"mock_weight_fraction": 0},
}
# Modelled on the ZymoBIOMICS standard and the Human Microbiome Project's even mock. The lists are model-labelled.
_HMP_GENERA = """Acinetobacter Actinomyces Bacillus Bacteroides Clostridium Deinococcus Enterococcus Escherichia
Helicobacter Lactobacillus Listeria Neisseria Propionibacterium Pseudomonas Rhodobacter"""
MOCK_COMMUNITIES: dict[str, dict[str, Any]] = {
    "Zymo": {
        "Pseudomonas": 4.2, "Escherichia": 10.1, "Salmonella": 10.4, "Lactobacillus": 18.4, "Enterococcus": 9.9,
        "Staphylococcus": 15.5, "Listeria": 14.1, "Bacillus": 17.4,
    },
    "HMP even": dict.fromkeys(_HMP_GENERA.split(), 1) | {"Staphylococcus": 2, "Streptococcus": 3},
}  # fmt: skip


def _predict_biomes(model: SourceModel, table: Table, taxonomy: pd.Series | None = None) -> pd.DataFrame:
    return wrap_model(model, min_matched=0).predict_biomes(table, taxonomy)


def _subsample_corpus(corpus: Corpus, is_candidate: np.ndarray, max_sample_count: int) -> Corpus:
    """Select at most `max_sample_count` random candidates of each study and biome."""
    shuffled = corpus.samples[is_candidate].sample(frac=1, random_state=0)
    selected = shuffled.groupby(["study", "biome"]).head(max_sample_count)
    return corpus.take(corpus.samples.index.isin(selected.index))


def _select_test_samples(is_held_out: np.ndarray) -> Corpus:
    """Select at most 60 held-out samples of each study and biome, for the biomes with two or more other studies."""
    samples = load_corpus().samples
    study_counts = samples[~is_held_out].groupby("biome")["study"].nunique()
    is_testable = samples["biome"].isin(study_counts.index[study_counts >= 2]).to_numpy()
    return _subsample_corpus(load_corpus(), is_held_out & is_testable, 60)


def _truncate_paths(paths: pd.Series, layer: int) -> pd.Series:
    return paths.str.split(":").str[:layer].str.join(":")


def _score_calls(calls: pd.DataFrame, test_set: Corpus) -> pd.DataFrame:
    """Score each sample. The n samples of one study and biome have a total weight of min(n / 10, 1)."""
    truth = test_set.samples["biome"]
    sample_counts = truth.groupby([test_set.samples["study"], truth]).transform("size")
    scores = {
        "weight": sample_counts.clip(upper=10) / 10 / sample_counts,
        "top-1": calls["top_biome"] == truth,
        "at layer 3": _truncate_paths(calls["top_biome"], 3) == _truncate_paths(truth, 3),
        "call right": [f"{path}:".startswith(f"{call}:") for path, call in zip(truth, calls["biome"])],
        "at full depth": (calls["biome"] == calls["top_biome"]) & (calls["biome"] != "root"),
        "no call": calls["biome"] == "root",
    }
    return test_set.samples.assign(**scores, top_biome=calls["top_biome"], call=calls["biome"])


def _average_scores(scores: pd.DataFrame) -> pd.Series:
    metrics = ["top-1", "at layer 3", "call right", "at full depth", "no call"]
    means = scores["weight"] @ scores[metrics].astype(float) / scores["weight"].sum()
    # The root is an ancestor of every label, so samples with no call are excluded from the accuracy of calls.
    means["call right"] = (means["call right"] - means["no call"]) / (1 - means["no call"])
    return means


def _predict_with_linear_softmax(model: SourceModel, training_set: Corpus, test_table: Table) -> pd.DataFrame:
    """Fit a multinomial logistic regression to the network's L2-normalised inputs, with studies weighted equally."""

    def compute_inputs(table: Table) -> np.ndarray:
        matching = model.encoder.match(table.features, None)
        clade_matrix = model.encoder.build_clade_matrix(matching)[:, model.input_columns]
        return normalize(compute_network_inputs(table.relative_abundances, matching.matched, clade_matrix).toarray())

    subsample = _subsample_corpus(training_set, np.ones(len(training_set.table), bool), 30)
    weights = 1 / subsample.samples.groupby(["study", "biome"])["biome"].transform("size").clip(lower=10)
    classifier = LogisticRegression(C=30, max_iter=150)
    classifier.fit(compute_inputs(subsample.table), subsample.samples["biome"], weights)
    predictions = classifier.predict(compute_inputs(test_table))
    return pd.DataFrame({"top_biome": predictions, "biome": predictions}, test_table.samples)


def _score_split(variant: str, is_held_out: np.ndarray) -> dict[str, pd.DataFrame]:
    """Train without the studies of the held-out samples, and score those. The default is paired with a baseline."""
    studies = load_corpus().samples["study"]
    training_set = load_corpus().take(~studies.isin(studies[is_held_out]).to_numpy())
    test_set = _select_test_samples(is_held_out)
    model = train_reference(training_set, replace(REFERENCE_CONFIG, **ABLATIONS[variant]))
    calls_by_method = {variant: _predict_biomes(model, test_set.table)}
    if variant == "default":
        calls_by_method["linear softmax"] = _predict_with_linear_softmax(model, training_set, test_set.table)
    return {method: _score_calls(calls, test_set) for method, calls in calls_by_method.items()}


@cache
def cross_validate_reference(variant: str) -> dict[str, pd.DataFrame]:
    """Cross-validate over folds of whole studies. Return each method's scores, with a row for each test sample."""
    samples = load_corpus().samples
    folds = assign_folds(samples["study"].to_numpy(), FOLD_COUNT, create_rng(0, "corpus"), samples["biome"].to_numpy())
    fold_scores = [_score_split(variant, folds == fold) for fold in range(FOLD_COUNT)]
    return {method: pd.concat(scores[method] for scores in fold_scores) for method in fold_scores[0]}


def _drop_tuning_samples(scores: pd.DataFrame) -> pd.DataFrame:
    return scores[~scores.index.isin(load_corpus().samples.index[get_tuning_mask()])]


def measure_unseen_studies() -> pd.DataFrame:
    """Measure accuracy on all held-out studies, and on the half that was not used for tuning."""
    rows = {}
    for method, scores in cross_validate_reference("default").items():
        rows[method, "all"] = _average_scores(scores)
        rows[method, "not tuned on"] = _average_scores(_drop_tuning_samples(scores))
    return pd.DataFrame(rows).T


def measure_accuracy_by_biome() -> pd.DataFrame:
    """Measure each biome's accuracy on held-out studies, for the model card."""
    study_counts = load_corpus().samples.groupby("biome")["study"].nunique()
    rows = {}
    for biome, scores in cross_validate_reference("default")["default"].groupby("biome"):
        error_weights = scores[~scores["top-1"]].groupby("top_biome")["weight"].sum()
        most_frequent_error = ":".join(error_weights.idxmax().split(":")[-2:]) if len(error_weights) else ""
        rows[biome.removeprefix("root:")] = {
            "studies": study_counts[biome],
            **_average_scores(scores)[["top-1", "no call", "call right", "at full depth"]].round(2),
            "most often taken for": most_frequent_error,
        }
    return pd.DataFrame.from_dict(rows, orient="index")


@cache
def _cross_validate_databases(variant: str) -> dict[str, pd.Series]:
    """Hold out one database's studies of the biomes that have three or more in each, half of the biomes at a time."""
    samples = load_corpus().samples
    study_counts = samples.groupby(["biome", "database"])["study"].nunique().unstack(fill_value=0)
    biomes = study_counts.index[study_counts.min(axis=1) >= 3]
    strata = samples["biome"] + samples["study"]
    scores_by_case = defaultdict(list)
    for run_index, database in enumerate(2 * list(study_counts.columns)):
        has_biome = samples["biome"].isin(biomes[run_index // 2 :: 2])
        test_masks = {"other database": has_biome & (samples["database"] == database)}
        if variant == "default":
            shuffled = samples[has_biome].drop_duplicates(["biome", "study"]).sample(frac=1, random_state=run_index)
            selected = shuffled[shuffled.groupby("biome").cumcount() < shuffled["biome"].map(study_counts[database])]
            test_masks["as many random studies"] = strata.isin(strata[selected.index])
        for case, is_held_out in test_masks.items():
            for method, scores in _score_split(variant, is_held_out.to_numpy()).items():
                scores_by_case[case if method == variant else f"{case}, {method}"].append(scores)
    return {case: _average_scores(pd.concat(frames)) for case, frames in scores_by_case.items()}


def measure_other_databases() -> pd.DataFrame:
    """Test biomes on Greengenes lineages after training them on other databases only, and the reverse."""
    return pd.DataFrame(_cross_validate_databases("default")).T


def run_ablations() -> pd.DataFrame:
    """Disable one part of training at a time, and test on the held-out studies that were not used for tuning."""
    rows = {}
    for variant in ABLATIONS:
        rows[variant] = _average_scores(_drop_tuning_samples(cross_validate_reference(variant)[variant]))
        rows[variant]["other database"] = _cross_validate_databases(variant)["other database"]["top-1"]
    return pd.DataFrame(rows).T


def _count_calls(called_biomes: pd.Series) -> dict[str, Any]:
    counts = called_biomes.map(get_node_name).value_counts()
    return {"samples": len(called_biomes), "calls": ", ".join(f"{name} {count}" for name, count in counts.items())}


def classify_controls() -> pd.DataFrame:
    """Classify two noisy mock communities, and negative controls from outside the corpus and from held-out studies."""
    rng = create_rng(0, "mocks")
    rows = {}
    for name, abundances in MOCK_COMMUNITIES.items():
        values = np.array(list(abundances.values())) * rng.lognormal(0, 0.5, (20, len(abundances)))
        table = Table.build(values, range(20), [f"g__{genus}" for genus in abundances])
        rows[name] = _count_calls(_predict_biomes(load_reference(), table)["biome"])
    for name, label in (("sourcetracker-knights", "Lab_"), ("salter-dilutions", "Blank")):
        table = datasets.load_table(name)
        is_control = datasets.load_metadata(name)["biome"][table.samples].str.contains(label, na=False)
        calls = _predict_biomes(load_reference(), table.take(is_control.to_numpy()), datasets.load_taxonomy(name))
        rows[name] = _count_calls(calls["biome"])
    scores = cross_validate_reference("default")["default"]
    rows["the corpus's blanks"] = _count_calls(scores["call"][scores["biome"] == NEGATIVE_CONTROL_PATH])
    return pd.DataFrame.from_dict(rows, orient="index")


def classify_external_samples() -> pd.DataFrame:
    """Classify the paper's queries, and the same stool samples under three databases, with the packaged model."""
    name = "onn4mst-queries"
    calls = _predict_biomes(load_reference(), datasets.load_table(name), datasets.load_taxonomy(name))
    rows = {}
    for biome, called_biomes in calls["biome"].groupby(datasets.load_metadata(name)["biome"]):
        rows[get_node_name(biome)] = _count_calls(called_biomes)
    for database in ("greengenes", "silva", "greengenes2"):
        calls = _predict_biomes(load_reference(), datasets.load_table("three-taxonomies", database))
        rows[f"stool, {database}"] = _count_calls(calls["biome"])
    return pd.DataFrame.from_dict(rows, orient="index")


SIMULATED: list = []
REAL = [
    measure_unseen_studies,
    measure_accuracy_by_biome,
    measure_other_databases,
    classify_controls,
    classify_external_samples,
    run_ablations,
]
