"""Estimation of source proportions with a fitted model."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import torch

from ..compute import CPU
from ..data.lineages import get_display_names
from ..data.tables import build_indicator_matrix
from ..io.model_files import Arrays
from .classifier.calls import predict_class_scores
from .model import SourceModel
from .reference.loading import load_reference
from .results.contributions import SAMPLE_ID, UNKNOWN, UNKNOWN_CAUSES, Contributions, TrackingSummary
from .results.joint_proportions import build_joint_path
from .sinks import Sinks
from .unmixing.intervals import compute_min_deviations, draw_bounds
from .unmixing.unknown import UnknownExplainer
from .unmixing.unmixer import SourceAssignment, Unmixer

_TOP_TAXON_COUNT = 8
_DECIMALS = 6


def track_sources(sinks: Sinks, device: torch.device = CPU) -> Contributions:
    """Estimate the source proportions of all `sinks` on `device`."""
    return collect_contributions(sinks, [track_shard(sinks, device=device)])


def track_shard(
    sinks: Sinks,
    shard: tuple[int, int] = (0, 1),
    device: torch.device = CPU,
    assignments: Iterable[SourceAssignment] | None = None,
) -> Arrays:
    """Estimate source proportions for a contiguous range of sinks.

    Parameters
    ----------
    sinks : Sinks
    shard : tuple of (int, int)
        The shard's index, and the number of shards.
    device : torch.device
    assignments : iterable of SourceAssignment, optional
        Read assignments of the shard's sinks. By default, those of the model's `Unmixer`.

    Returns
    -------
    dict of str to ndarray
        Input to `collect_contributions`. `by_feature` has shape (n_features, n_sources), and the others have a row
        for each sink.
    """
    model = sinks.model
    table = sinks.table
    rows = slice(len(table) * shard[0] // shard[1], len(table) * (shard[0] + 1) // shard[1])
    if model.objective != "mixture":
        return {"shares": predict_class_scores(sinks, rows, device)}
    row_count = rows.stop - rows.start
    proportions = np.zeros((row_count, len(model.sources)), np.float32)
    feature_sums = np.zeros((len(table.features), len(model.sources)), np.float32)
    result = {"shares": proportions, "by_feature": feature_sums}
    min_deviations = np.zeros(row_count)
    explainer = UnknownExplainer(model, sinks.matching, sinks.taxon_labels.codes.astype(int), sinks.config, device)
    for batch in assignments or Unmixer(model, sinks.matching, sinks.config, device).assign_reads(table, rows):
        shard_rows = batch.rows - rows.start
        min_deviations[shard_rows] = compute_min_deviations(batch, sinks.config)
        proportions[np.ix_(shard_rows, batch.sources)] = batch.sum_by_sink(batch.source_fractions)
        features, feature_indices = np.unique(batch.shares.indices, return_inverse=True)
        aggregation = build_indicator_matrix(feature_indices, len(features)).T.multiply(batch.shares.data)
        feature_sums[np.ix_(features, batch.sources)] += aggregation @ batch.source_fractions
        for name, values in explainer.explain(batch).items():
            if name not in result:
                result[name] = np.zeros((row_count, *values.shape[1:]), values.dtype)
            result[name][shard_rows] = values
    if model.error_model:
        result["lower"], result["upper"] = draw_bounds(
            append_unknown(proportions),
            table.read_counts[rows],
            model.error_model,
            model.representative_indices,
            _build_membership(model).to_numpy(float),
            sinks.config,
            device,
            min_deviations,
        )
    return result


def append_unknown(proportions: np.ndarray) -> np.ndarray:
    """Append the proportion that no source accounts for.

    Parameters
    ----------
    proportions : ndarray of shape (n_samples, n_sources)

    Returns
    -------
    ndarray of shape (n_samples, n_sources + 1)
    """
    return np.c_[proportions, (1 - proportions.sum(axis=1)).clip(0)]


def collect_contributions(sinks: Sinks, shards: list[Arrays]) -> Contributions:
    """Join the results of `track_shard`.

    Parameters
    ----------
    sinks : Sinks
    shards : list of dict of str to ndarray
        In order. Their arrays are removed, and large matrices are modified in place, to limit peak memory.

    Returns
    -------
    Contributions
    """
    model = sinks.model
    table = sinks.table
    samples = table.samples.rename(SAMPLE_ID)

    def pop_array(name: str, dtype: type = float) -> np.ndarray:
        return np.concatenate([shard.pop(name) for shard in shards], dtype=dtype, casting="unsafe")

    by_source = pop_array("shares")
    by_source /= np.maximum(by_source.sum(axis=1, keepdims=True), 1)
    by_node = model.aggregate_to_nodes(by_source.round(_DECIMALS, out=by_source))
    by_node.round(_DECIMALS, out=by_node).clip(max=1, out=by_node)
    proportions = pd.DataFrame(by_node, samples, model.ontology.paths)
    masks = {"matched": sinks.matching.matched, "matched_by_id": sinks.matching.has_known_id}
    matched = pd.DataFrame({name: table.sum_relative_abundances(mask) for name, mask in masks.items()}, samples)
    matched = matched.round(_DECIMALS)
    sample_ids = list(table.samples[model.find_training_samples(table)])
    summary = TrackingSummary(
        model.objective, model.summary, model.indistinguishable_groups, training_samples=sample_ids
    )
    if model.objective != "mixture":
        return Contributions(proportions, summary, matched=matched)

    membership = _build_membership(model)
    causes = np.c_[pop_array("causes"), by_source @ membership[UNKNOWN].to_numpy()[:-1]]
    unknown = pd.DataFrame(causes.round(_DECIMALS), samples, list(UNKNOWN_CAUSES))
    reference_paths = load_reference(sinks.config.reference_directory).ontology.paths
    unknown["resembles"] = np.array(["", *reference_paths[1:]], dtype=object)[pop_array("resembles", int)]
    taxon_proportions = pop_array("taxon_shares")
    listed = taxon_proportions.nonzero()
    taxa = sinks.taxon_labels.categories[pop_array("taxa", int)[listed]]
    columns = {SAMPLE_ID: samples[listed[0]], "taxon": taxa, "share": taxon_proportions[listed].round(4)}

    def pop_bounds(name: str, round_outward: np.ufunc) -> pd.DataFrame | None:
        """Round bounds outward to three decimals, so that each interval contains its estimate."""
        if not model.error_model:
            return None
        values = pop_array(name)
        values *= 1e3
        round_outward(values.round(_DECIMALS - 3, out=values), out=values)
        values /= 1e3
        return pd.DataFrame(values, samples, membership.columns)

    lower = pop_bounds("lower", np.floor)
    upper = pop_bounds("upper", np.ceil)
    top_taxa = _find_top_taxa(sinks, membership, np.sum([shard["by_feature"] for shard in shards], axis=0) / len(table))
    return Contributions(proportions, summary, lower, upper, matched, top_taxa, unknown, pd.DataFrame(columns))


def _build_membership(model: SourceModel) -> pd.DataFrame:
    """Build the mask from the sources and then Unknown (rows) to the nodes, Unknown and indistinguishable groups."""
    ontology = model.ontology
    membership = pd.DataFrame(ontology.ancestry[np.append(model.sources, 0)], columns=ontology.paths)
    # A source at an internal node is Unknown at the deepest layer.
    columns = {UNKNOWN: np.append(~ontology.is_leaf[model.sources], True)}
    for paths in model.indistinguishable_groups:
        columns[build_joint_path(paths)] = np.isin([*model.source_paths, UNKNOWN], paths)
    return membership.assign(**columns)


def _find_top_taxa(sinks: Sinks, membership: pd.DataFrame, feature_means: np.ndarray) -> pd.DataFrame:
    """List each biome's largest features by `feature_means` (n_features, n_sources), their mean over the sinks."""
    frames = []
    for path, is_member in membership.iloc[:-1, 1:].drop(columns=UNKNOWN).items():
        means = pd.Series(feature_means[:, is_member].sum(axis=1, dtype=float), sinks.table.features)
        top = means.nlargest(_TOP_TAXON_COUNT).round(_DECIMALS)
        frames.append(pd.DataFrame({"biome": path, "taxon": top.index, "share": top.to_numpy()}))
    top_taxa = pd.concat(frames, ignore_index=True).query("share > 0")
    names = get_display_names(pd.Index(top_taxa["taxon"].unique(), dtype=object), sinks.taxonomy)
    return top_taxa.assign(taxon=top_taxa["taxon"].map(names))
