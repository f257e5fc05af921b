"""Classification metrics: top-1 calls, and the threshold metrics of Zha et al. 2022, equations 1 to 15."""

import numpy as np
import pandas as pd
from sklearn.metrics import auc

from ..ontology.tree import Ontology

THRESHOLDS = np.linspace(0, 1, 101)


def compute_layer_calls(ontology: Ontology, estimates: np.ndarray, nodes: np.ndarray, layer: int) -> pd.DataFrame:
    """Compare each sample's top node in a layer with its true node.

    Parameters
    ----------
    ontology : Ontology
    estimates : ndarray of shape (n_samples, n_nodes)
    nodes : ndarray of shape (n_samples,)
        The labels. Samples labelled with an internal node above `layer` are omitted.
    layer : int
        Leaves above this layer count as its nodes.

    Returns
    -------
    DataFrame of shape (n_scored_samples, 4)
        Indexed by row of `estimates`. `true` and `called` are nodes, and `true_share` and `share` are their estimates.
        `called` is -1 if all estimates are 0.
    """
    layer_nodes = ontology.get_layer_nodes(layer)
    rows = np.flatnonzero(ontology.ancestry[:, layer_nodes].any(axis=1)[nodes])
    scores = estimates[np.ix_(rows, layer_nodes)]
    true_nodes = layer_nodes[ontology.ancestry[np.ix_(nodes[rows], layer_nodes)].argmax(axis=1)]
    top_scores = scores.max(axis=1)
    called_nodes = np.where(top_scores > 0, layer_nodes[scores.argmax(axis=1)], -1)
    columns = {"true": true_nodes, "called": called_nodes, "share": top_scores}
    return pd.DataFrame(columns, rows).assign(true_share=estimates[rows, true_nodes])


class ThresholdCurves:
    """One-versus-rest metrics of each biome at each of `THRESHOLDS`.

    Parameters
    ----------
    scores : ndarray of shape (n_samples, n_biomes)
    truth : ndarray of bool, of shape (n_samples, n_biomes)
        Every biome must have a true sample.

    Attributes
    ----------
    accuracy, precision, recall, false_positive_rate : ndarray of shape (n_thresholds, n_biomes)
        `precision` is NaN where no sample reaches the threshold.
    """

    def __init__(self, scores: np.ndarray, truth: np.ndarray) -> None:
        def count_positives(masks: np.ndarray) -> np.ndarray:
            selected = (np.sort(column[mask]) for column, mask in zip(scores.T, masks.T))
            return np.array([len(values) - np.searchsorted(values, THRESHOLDS - 1e-12) for values in selected]).T

        true_positives = count_positives(truth)
        false_positives = count_positives(~truth)
        negatives = (~truth).sum(axis=0)
        with np.errstate(invalid="ignore"):
            self.recall = true_positives / truth.sum(axis=0)
            self.false_positive_rate = false_positives / negatives
            self.precision = true_positives / (true_positives + false_positives)
        self.accuracy = (true_positives + negatives - false_positives) / len(truth)

    def compute_scores(self, biomes: list[int] | slice = slice(None)) -> dict[str, float]:
        """Compute macro-averaged metrics.

        Parameters
        ----------
        biomes : list of int, or slice
            The columns to average over.

        Returns
        -------
        dict of str to float
            `accuracy`, `precision` and `recall` at the threshold 0.5, `f_max` and `auc`.
        """
        recall = self.recall[:, biomes].mean(axis=1)
        precision = pd.DataFrame(self.precision[:, biomes]).mean(axis=1).to_numpy()
        with np.errstate(invalid="ignore"):
            f_scores = np.nan_to_num(2 * precision * recall / (precision + recall))
        middle = len(THRESHOLDS) // 2
        return {
            "accuracy": self.accuracy[middle, biomes].mean(),
            "precision": precision[middle],
            "recall": recall[middle],
            "f_max": f_scores.max(),
            "auc": auc(*self.compute_roc(biomes).T),
        }

    def compute_roc(self, biomes: list[int] | slice = slice(None)) -> np.ndarray:
        """Compute the macro-averaged ROC curve.

        Parameters
        ----------
        biomes : list of int, or slice
            The columns to average over.

        Returns
        -------
        ndarray of shape (n_thresholds + 1, 2)
            False and true positive rates, from (0, 0) to (1, 1).
        """
        points = np.c_[self.false_positive_rate[:, biomes].mean(axis=1), self.recall[:, biomes].mean(axis=1)]
        return np.vstack([[0, 0], points[::-1]])


def compute_layer_curves(estimates: np.ndarray, calls: pd.DataFrame) -> tuple[np.ndarray, ThresholdCurves]:
    """Compute the threshold curves of the nodes that have true samples in a layer.

    Parameters
    ----------
    estimates : ndarray of shape (n_samples, n_nodes)
    calls : DataFrame
        Rows of the result of `compute_layer_calls`.

    Returns
    -------
    nodes : ndarray of shape (n_biomes,)
    curves : ThresholdCurves
    """
    nodes = np.unique(calls["true"])
    return nodes, ThresholdCurves(estimates[np.ix_(calls.index, nodes)], calls["true"].to_numpy()[:, None] == nodes)
