"""Scoring of held-out predictions, by layer and by biome."""

import numpy as np
import pandas as pd

from ...data.compositions import compute_bray_curtis
from ...errors import InputError, format_ids
from ..ontology.tree import Ontology
from ..results.contributions import SAMPLE_ID, UNKNOWN, extract_layer
from ..results.evaluation import Evaluation, EvaluationSummary
from .chance import ChanceTest
from .detection import compute_detection_limit, find_least_detectable
from .metrics import compute_layer_calls, compute_layer_curves

_LIMIT_COLUMNS = ["detection_limit", "detection_limit_lower"]


def score_predictions(
    estimates: pd.DataFrame,
    samples: pd.DataFrame,
    is_trained: np.ndarray,
    mixtures: np.ndarray | None,
    dilutions: np.ndarray,
    summary: EvaluationSummary,
) -> Evaluation:
    """Score the pooled predictions of all folds.

    Parameters
    ----------
    estimates : DataFrame of shape (n_samples, n_nodes)
    samples : DataFrame of shape (n_samples, 2)
        Each test sample's `biome` and `fold`.
    is_trained : ndarray of bool, of shape (n_folds, n_nodes)
        Whether a fold had training samples of a node. Other nodes are untestable in that fold.
    mixtures : ndarray of shape (4, n_mixtures, n_nodes), or None
        The truth, the estimate, and its lower and upper bounds, which may be NaN.
    dilutions : ndarray of shape (n_dilutions, 3)
        The diluted node, its true proportion and its estimate.
    summary : EvaluationSummary

    Returns
    -------
    Evaluation
    """
    ontology = Ontology(estimates.columns)
    names = np.array([*ontology.paths, UNKNOWN], dtype=object)
    nodes = ontology.paths.get_indexer(samples["biome"])
    is_indistinguishable = _build_indistinguishable_mask(ontology, summary.indistinguishable_groups)
    layers = []
    biomes = []
    confusion = []
    roc = []
    misclassified = []
    mixture_tables = []
    for layer in range(2, ontology.depth + 1):
        calls = compute_layer_calls(ontology, estimates.to_numpy(), nodes, layer)
        is_testable = is_trained[samples["fold"].to_numpy()[calls.index], calls["true"]]
        for node, count in calls["true"][~is_testable].value_counts().items():
            biomes.append({"layer": layer, "biome": names[node], "samples": count, "status": "untestable"})
        calls = calls[is_testable]
        if calls.empty:
            continue
        is_correct = calls["true"] == calls["called"]
        tested_nodes, curves = compute_layer_curves(estimates.to_numpy(), calls)
        chance_test = ChanceTest.from_class_sizes(is_correct.mean(), len(calls), calls["true"].value_counts())
        points = _tabulate_mixtures(mixtures, ontology, layer)
        mixture_tables.append(points)
        roc.append(_tabulate_roc(curves.compute_roc(), layer, "Mean"))
        for index, node in enumerate(tested_nodes):
            is_node = calls["true"] == node
            row = {"layer": layer, "biome": names[node], "samples": is_node.sum(), "status": "tested"}
            row |= {"top1": is_correct[is_node].mean(), **curves.compute_scores([index])}
            if mixtures is not None:
                row |= _score_proportions(points[points["biome"] == names[node]]) | dict.fromkeys(
                    _LIMIT_COLUMNS, np.nan
                )
                row |= compute_detection_limit(*dilutions[dilutions[:, 0] == node, 1:].T)
            biomes.append(row)
            roc.append(_tabulate_roc(curves.compute_roc([index]), layer, names[node]))

        row = {
            "layer": layer,
            "samples": len(calls),
            "top1": is_correct.mean(),
            "mean_top_share": calls["share"].mean(),
        }
        row |= curves.compute_scores() | {"chance_top1": chance_test.chance, "top1_p_value": chance_test.p_value}
        if mixtures is not None:
            row |= {
                "misassigned": _compute_misassigned_fraction(mixtures, ontology, layer),
                **_score_proportions(points),
            }
        if (least_detectable := find_least_detectable(pd.DataFrame(biomes[-len(tested_nodes) :]))) is not None:
            row |= least_detectable[_LIMIT_COLUMNS].to_dict()
        layers.append(row)

        named = pd.DataFrame({SAMPLE_ID: estimates.index[calls.index], "layer": layer}, calls.index)
        named = named.assign(biome=names[calls["true"]], called=names[calls["called"]])
        confusion.append(named.groupby(["layer", "biome", "called"]).size().rename("samples").reset_index())
        # An error between indistinguishable sources, or by a model at chance level, is no evidence against a label.
        is_listed = ~is_correct & ~is_indistinguishable[nodes[calls.index], calls["called"]]
        named = named.assign(called_share=calls["share"], label_share=calls["true_share"])
        misclassified.append(named[is_listed & (not chance_test.is_at_chance)])
    if not layers:
        raise InputError(
            f"No biome can be tested: each of {format_ids(samples['biome'].unique())} has one sample or group only, "
            "or none to train on. Add samples, or use broader biomes."
        )
    return Evaluation(
        summary,
        pd.DataFrame(layers),
        pd.DataFrame(biomes),
        pd.concat(confusion),
        pd.concat(roc),
        # A sample is listed once, at the highest layer where its call differs from its label.
        pd.concat(misclassified).drop_duplicates(SAMPLE_ID).sort_values("called_share", ascending=False, kind="stable"),
        samples.join(estimates.round(6)).sort_index().reset_index(names=SAMPLE_ID),
        pd.concat(mixture_tables),
    )


def _build_indistinguishable_mask(ontology: Ontology, groups: list[list[str]]) -> np.ndarray:
    """Build the mask (n_nodes, n_nodes + 1) of whether the column contains a source in the row's group."""
    mask = np.zeros((len(ontology), len(ontology) + 1), bool)
    for paths in groups:
        members = ontology.paths.get_indexer(paths)
        mask[members, :-1] = ontology.ancestry[members].any(axis=0)
    return mask


def _tabulate_roc(points: np.ndarray, layer: int, biome: str) -> pd.DataFrame:
    table = pd.DataFrame(points.round(5), columns=["false_positive_rate", "true_positive_rate"])
    return table.drop_duplicates().assign(layer=layer, biome=biome)


def _tabulate_mixtures(mixtures: np.ndarray | None, ontology: Ontology, layer: int) -> pd.DataFrame:
    nodes = ontology.get_layer_nodes(layer)
    values = np.empty((4, 0, len(nodes))) if mixtures is None else mixtures[:, :, nodes]
    table = pd.DataFrame(values.reshape(4, -1).T.round(5), columns=["true", "estimate", "lower", "upper"])
    return table.assign(layer=layer, biome=np.tile(ontology.paths[nodes], values.shape[1]))


def _compute_misassigned_fraction(mixtures: np.ndarray, ontology: Ontology, layer: int) -> float:
    """Compute half the mean L1 error over the biomes of `layer` and Unknown."""
    truth, estimates = (extract_layer(pd.DataFrame(values, columns=ontology.paths), layer) for values in mixtures[:2])
    return float(compute_bray_curtis(truth.to_numpy(), estimates.to_numpy()).mean())


def _score_proportions(points: pd.DataFrame) -> dict[str, float]:
    """Compute the mean absolute error of the biomes that are present in `points`, and the intervals' coverage."""
    present = points[points["true"] > 0]
    if present.empty:
        return {}
    is_covered = points["true"].between(points["lower"], points["upper"]).astype(float).where(points["lower"].notna())
    return {
        "share_error": (present["estimate"] - present["true"]).abs().mean(),
        "coverage": is_covered.mean(),
        "coverage_when_present": is_covered[present.index].mean(),
    }
