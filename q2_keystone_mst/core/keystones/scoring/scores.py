"""Keystoneness: K = d(after removal, null) * (1 - p), equations 1 and 2 of Wang et al. 2024."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from ...compute import CPU
from ...data.parameters import check_choice
from ...errors import InputError
from ...io.model_files import Arrays
from ..communities import Communities
from ..models.habitats import AssemblyModel, get_habitat_labels, iterate_habitats
from ..models.predictor import Predictor
from .dissimilarity import Dissimilarity, GeneDissimilarity, WeightedUnifrac
from .gene_content import GeneContent
from .results import METRICS, NULL_MODELS, Keystoneness, ScoringSummary, compute_interval

UNSCORED = -1  # in place of NaN, which the files of partial results don't allow


@dataclass(frozen=True)
class Scoring:
    """How the shift that a removal causes is measured. With `genes`, it is between functional profiles."""

    metric: str = "braycurtis"
    null: str = "predicted"
    phylogeny: Any = None
    genes: GeneContent | None = None

    def __post_init__(self) -> None:
        check_choice("metric", self.metric, METRICS)
        check_choice("null", self.null, NULL_MODELS)
        if self.metric == "weighted-unifrac" and self.phylogeny is None:
            raise InputError("Metric 'weighted-unifrac' needs a `phylogeny`. Give one, or choose another metric.")
        if self.metric != "weighted-unifrac" and self.phylogeny is not None:
            raise InputError(
                f"Metric {self.metric!r} doesn't use the `phylogeny`. Set metric to 'weighted-unifrac', or leave it "
                "out."
            )
        if self.genes is not None and self.phylogeny is not None:
            raise InputError("Genes have no phylogeny, so functional scores need another metric than UniFrac.")

    def build_dissimilarity(self, features: pd.Index, device: torch.device = CPU) -> Dissimilarity:
        """Return the dissimilarity between compositions of `features`."""
        if self.genes is not None:
            return GeneDissimilarity(self.metric, self.genes.get_copy_numbers(features), device)
        if self.phylogeny is not None:
            return WeightedUnifrac(self.phylogeny, features, device)
        return Dissimilarity(self.metric)


def compute_removal_impacts(
    predictor: Predictor, scoring: Scoring, rows: np.ndarray | None = None, members: int | None = None
) -> np.ndarray:
    """Compute each removal's dissimilarity from its null composition.

    Parameters
    ----------
    predictor : Predictor
    scoring : Scoring
    rows : ndarray of shape (n_rows,), optional
        Sample indices. By default, all.
    members : int, optional
        The number of the model's members to use. By default, all.

    Returns
    -------
    ndarray of shape (n_members, n_nonzero)
        `UNSCORED` where there is no removal to score.
    """
    dissimilarity = scoring.build_dissimilarity(predictor.communities.features, predictor.device)
    member_count = members or predictor.model.member_count
    impacts = predictor.compute_impacts(
        dissimilarity.bind_features, scoring.null, rows, member_count, dissimilarity.output_width
    )
    impacts[:, np.isnan(impacts[0])] = UNSCORED
    return impacts


def score_shard(
    model: AssemblyModel,
    communities: Communities,
    scoring: Scoring,
    habitats: pd.Series | None = None,
    shard: tuple[int, int] = (0, 1),
    device: torch.device = CPU,
) -> dict[str, Arrays]:
    """Compute the impacts in one shard of each habitat's samples, for `collect_scores` to join.

    `shard` is its index and the shard count. `score_keystones` describes the other parameters.
    """
    shard_index, shard_count = shard
    results = {}
    for name, habitat_model, samples in iterate_habitats(model, communities, habitats):
        rows = np.array_split(np.arange(len(samples)), shard_count)[shard_index]
        impacts = compute_removal_impacts(Predictor(habitat_model, samples, device), scoring, rows)
        start, stop = samples.present.indptr[[rows[0], rows[-1] + 1]] if len(rows) else (0, 0)
        results[name] = {"impacts": impacts[:, start:stop]}
    return results


def collect_scores(
    model: AssemblyModel,
    communities: Communities,
    metric: str,
    null: str,
    shards: list[dict[str, Arrays]],
    habitats: pd.Series | None = None,
    genes: GeneContent | None = None,
) -> Keystoneness:
    """Join the results of `score_shard`, in order. `metric`, `null` and `genes` are those of its `scoring`."""
    tables = []
    member_medians = []
    fits = {}
    for name, habitat_model, samples in iterate_habitats(model, communities, habitats):
        shard_impacts = [shard[name]["impacts"] for shard in shards]
        impacts = shard_impacts[0] if len(shards) == 1 else np.hstack(shard_impacts)
        is_scored = impacts[0] != UNSCORED
        if genes is not None:
            is_scored &= genes.covered[samples.samples].to_numpy()[samples.rows]
        table = build_score_table(samples, impacts[0], is_scored)
        if len(impacts) > 1:
            bounds, medians = _summarize_members(samples, impacts, is_scored)
            table[["lower", "upper"]] = bounds[is_scored]
            member_medians.append(medians.assign(habitat=name))
        tables.append(table.assign(habitat=name) if model.has_habitats else table)
        fits[name] = replace(
            habitat_model.fit, unseen_features=len(samples.features.difference(habitat_model.features))
        )
    scores = pd.concat(tables, ignore_index=True)
    if scores.empty:
        raise InputError(
            "No removal can be scored: no sample has a modeled taxon and at least one other. Use a table like the "
            "one that the model was fitted to."
        )
    labels = get_habitat_labels(model, communities, habitats)
    totals = scores.groupby("sample_id")["abundance"].agg(scored_taxa="size", scored_share="sum")
    sample_table = pd.DataFrame({"habitat": labels, "taxa": communities.richness}).join(totals).fillna(0)
    if genes is not None:
        sample_table["gene_coverage"] = genes.coverage
    summary = ScoringSummary("structural" if genes is None else "functional", metric, null, fits, model.too_small)
    median_table = pd.concat(member_medians) if member_medians else None
    return Keystoneness(scores, summary, sample_table.reset_index(names="sample_id"), median_table)


def _summarize_members(
    communities: Communities, impacts: np.ndarray, is_scored: np.ndarray
) -> tuple[np.ndarray, pd.DataFrame]:
    """Return the interval bounds (n_nonzero, 2) and each member's median by taxon. Taxa go in turn, to save memory."""
    bounds = np.zeros((len(is_scored), 2))
    medians = {}
    scored_indices = np.flatnonzero(is_scored)
    for feature_index, positions in pd.Series(scored_indices).groupby(communities.columns[is_scored]).indices.items():
        indices = scored_indices[positions]
        scores = impacts[:, indices] * (1 - communities.observed[indices])
        bounds[indices] = np.transpose(compute_interval(scores[0], scores[1:]))
        medians[communities.features[feature_index]] = np.median(scores[1:], axis=1)
    columns = [f"member_{index}" for index in range(len(impacts) - 1)]
    return bounds, pd.DataFrame.from_dict(medians, "index", columns=columns).reset_index(names="feature_id")


def build_score_table(communities: Communities, impacts: np.ndarray, is_scored: np.ndarray) -> pd.DataFrame:
    """Return a row of `SCORE_COLUMNS` for each of `impacts` (n_nonzero,) that `is_scored` (n_nonzero,) selects."""
    abundance = communities.observed[is_scored]
    impact = impacts[is_scored].astype(float)
    return pd.DataFrame(
        {
            "sample_id": communities.samples[communities.rows[is_scored]],
            "feature_id": communities.features[communities.columns[is_scored]],
            "abundance": abundance,
            "impact": impact,
            "keystoneness": impact * (1 - abundance),
        }
    )


def score_keystones(
    model: AssemblyModel,
    communities: Communities,
    scoring: Scoring | None = None,
    habitats: pd.Series | None = None,
    device: torch.device = CPU,
) -> Keystoneness:
    """Compute the keystoneness of each modeled taxon in each sample.

    Parameters
    ----------
    model : AssemblyModel
    communities : Communities
    scoring : Scoring, optional
        By default, Bray-Curtis against the predicted null.
    habitats : Series, optional
        Habitat by sample ID. By default, those that `model` recorded for its training samples.
    device : torch.device
    """
    scoring = scoring or Scoring()
    shard = score_shard(model, communities, scoring, habitats, device=device)
    return collect_scores(model, communities, scoring.metric, scoring.null, [shard], habitats, scoring.genes)
