"""The Python interface to source tracking."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import biom
import numpy as np
import pandas as pd

from ..data.conversion import TableLike, get_table_ids
from ..data.labels import align_labels, align_taxonomy
from ..data.lineages import get_lineages
from ..data.original_ids import restore_feature_ids, restore_id_columns, restore_sample_index
from ..data.parameters import check_boolean, check_choice, check_fraction, check_integer
from ..data.tables import normalize_rows
from ..errors import InputError, format_count, format_ids
from ..io.artifact_paths import find_model_directory
from ..io.model_files import read_record, write_record
from ..notices import emit_warning
from ..stats.base_estimator import TorchEstimator
from .classifier.calls import call_biomes
from .config import DEFAULT_CONFIG, SourceConfig
from .evaluation.cross_validation import CrossValidationPlan, collect_evaluation, evaluate_fold
from .fitting import FitOptions, fit_source_model
from .inputs import align_biomes, build_ontology, to_abundance_table, to_biome_list
from .model import OBJECTIVES, SourceModel
from .paired_tracking import track_pairs
from .reference.loading import load_reference
from .results.contributions import Contributions, extract_layer
from .sinks import Sinks, match_sinks
from .tracking import track_sources
from .unmixing.by_taxon import attribute_taxa

_PREDICTION_PARAMETERS = ("match_ids", "min_matched")


@dataclass(frozen=True)
class _StoredTaxonomy:
    """The optional key of model.json that `SourceTracker.save` adds, and that actions ignore."""

    taxonomy: dict[str, str] | None = None


class SourceTracker(TorchEstimator):
    """Estimate the proportion of each sink sample that came from each biome of an ontology.

    The defaults give the results of `qiime keystone-mst identify-sources`.

    A *table* is a DataFrame with samples as rows, a `biom.Table` or an AnnData. Per-sample and per-feature data is
    aligned with it by index if it is a Series or DataFrame, and by position if it is a list or array.

    Parameters
    ----------
    objective : {"mixture", "classification"}, default="mixture"
        "mixture" estimates proportions of reads. "classification" gives the network's class probabilities instead.
    device : {"auto", "cpu", "cuda"}, default="auto"
        "auto" uses a CUDA GPU if there is one.
    random_state : int, RandomState or None, default=0
        An integer gives the same result on each call.
    feature_selection : bool, default=False
        Train the network only on the taxa that pass ONN4MST's abundance and random forest filters.
    match_ids : bool, default=True
        Match a sink's features to the model's by exact ID, as well as by lineage.
    min_matched : float, default=0.2
        Prediction raises an error if the mean fraction of a sample's reads that match the model is lower.
    threads : int, default=0
        Number of CPU threads. 0 uses the available cores.
    config : SourceConfig, optional
        Internal hyperparameters, for ablations. They may change between releases.

    Attributes
    ----------
    model_ : SourceModel
        The fitted model, as a `SourceModel` artifact holds it.
    sources_ : list of str
        The paths of the biomes that have training samples.
    taxonomy_ : Series or None
        The lineages passed to `fit`, which are the default for sinks. None for a model that an action fitted.

    Examples
    --------
    >>> tracker = SourceTracker().fit(source_counts, metadata["biome"], taxonomy)
    >>> tracker.predict_proportions(sink_counts, layer=2)
    >>> SourceTracker.load_reference().predict_biomes(counts, taxonomy)
    """

    def __init__(
        self,
        objective: str = "mixture",
        device: str = "auto",
        random_state: int | np.random.RandomState | None = 0,
        *,
        feature_selection: bool = False,
        match_ids: bool = True,
        min_matched: float = 0.2,
        threads: int = 0,
        config: SourceConfig | None = None,
    ) -> None:
        self.objective = objective
        self.device = device
        self.random_state = random_state
        self.feature_selection = feature_selection
        self.match_ids = match_ids
        self.min_matched = min_matched
        self.threads = threads
        self.config = config

    def fit(
        self,
        source_counts: TableLike,
        biomes: Any,
        taxonomy: Any = None,
        groups: Any = None,
        *,
        ontology: Any = None,
        pretrained: SourceTracker | None = None,
    ) -> SourceTracker:
        """Fit the network and the source profiles, and calibrate the intervals on held-out samples.

        Parameters
        ----------
        source_counts : table of shape (n_samples, n_features)
            Counts or relative abundances.
        biomes : array-like of shape (n_samples,) or (n_samples, n_layers)
            Each sample's biome, as a name or as a path such as "root:Host:Gut", or as a column for each layer.
        taxonomy : array-like of shape (n_features,) or DataFrame with the column `Taxon`, optional
            Each feature's lineage. It may also cover the sinks' features. By default, feature IDs that are lineages
            are parsed as such.
        groups : array-like of shape (n_samples,), optional
            Subject or study of each sample. A group's samples are held out together.
        ontology : list of str, optional
            Biome paths. `biomes` may then be names that only one node has. By default, the tree of `biomes`.
        pretrained : SourceTracker, optional
            A fitted tracker whose first network layer is the starting point, as in `transfer-source-model`.

        Returns
        -------
        SourceTracker
            This tracker.
        """
        self._check_parameters()
        if pretrained is not None and not hasattr(pretrained, "sources_"):
            raise InputError(
                f"`pretrained` must be a fitted SourceTracker, but is {pretrained!r}. Use `SourceTracker.load` or "
                "`SourceTracker.load_reference`."
            )
        table = to_abundance_table(source_counts)
        biomes = align_biomes(biomes, source_counts)
        taxonomy = align_taxonomy(taxonomy, source_counts)
        groups = align_labels(groups, source_counts, "groups")
        ontology = build_ontology(ontology, biomes, table)
        options = self._build_options(None if pretrained is None else pretrained.model_)
        with self._use_resources() as device:
            model = fit_source_model(table, ontology, biomes, taxonomy, groups, options, device)
        for paths in model.indistinguishable_groups:
            emit_warning(f"Sources {format_ids(paths)} can't be told apart, so use only the sum of their proportions.")
        if corrections := model.summary.spelling_corrections:
            emit_warning(
                f"Labels {format_ids(corrections)} were read as the biomes {format_ids(corrections.values())}."
            )
        return self._set_model(model, taxonomy)

    def predict_proportions(
        self, sink_counts: TableLike, taxonomy: Any = None, *, layer: int | None = None, full_output: bool = False
    ) -> Any:
        """Estimate each sink's proportion from each biome.

        Parameters
        ----------
        sink_counts : table of shape (n_sinks, n_features)
            Its features need not be the sources'. New ones are matched by lineage, or else count as unknown.
        taxonomy : optional
            As in `fit`. By default, `taxonomy_`.
        layer : int, optional
            Return one layer of the ontology and `Unknown`, as `extract-layer` does. The root is layer 1.
        full_output : bool, default=False
            Return the artifact's whole content as a `Contributions`, with string IDs and every layer.

        Returns
        -------
        DataFrame of shape (n_sinks, n_nodes)
            A column for each node's path, starting with "root", which is 1. A node's proportion includes its
            children's, and any excess over their sum is unknown at their layer. With `layer`, each row sums to 1.
        """
        sinks = self._match_sinks(sink_counts, taxonomy, self.min_matched)
        if layer is not None:
            check_integer("layer", layer, 1, self.model_.ontology.depth)
        with self._use_resources() as device:
            result = warn_about_contributions(track_sources(sinks, device))
        if full_output:
            return result
        proportions = result.proportions if layer is None else extract_layer(result.joint_proportions, layer)
        return _restore_labels(proportions, sink_counts)

    def predict_intervals(self, sink_counts: TableLike, taxonomy: Any = None) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Estimate 90% intervals of the proportions, from the errors on mixtures of held-out source samples.

        Parameters
        ----------
        sink_counts, taxonomy
            As in `predict_proportions`.

        Returns
        -------
        lower, upper : DataFrame of shape (n_sinks, n_columns)
            A column for each node, for `Unknown`, and for each group of indistinguishable sources.
        """
        result = self.predict_proportions(sink_counts, taxonomy, full_output=True)
        if result.lower is None:
            raise InputError(
                "The model has no intervals. Fit it with objective 'mixture', and with enough samples or `groups` of "
                "each source for some to be held out."
            )
        return _restore_labels(result.lower, sink_counts), _restore_labels(result.upper, sink_counts)

    def predict_biomes(self, counts: TableLike, taxonomy: Any = None) -> pd.DataFrame:
        """Classify each sample, down to the deepest node whose probability is at least 0.8.

        Parameters
        ----------
        counts : table of shape (n_samples, n_features)
            Counts or relative abundances.
        taxonomy : optional
            As in `fit`. By default, `taxonomy_`.

        Returns
        -------
        DataFrame of shape (n_samples, 5)
            `biome` is the call, or "root" if there is none, and `confidence` is its probability. `top_biome` is the
            most probable source, with `top_probability`. `matched` is the fraction of reads that match the model.
        """
        sinks = self._match_sinks(counts, taxonomy, self.min_matched)
        with self._use_resources() as device:
            return restore_sample_index(call_biomes(sinks, device), counts)

    def predict_paired_proportions(
        self,
        sink_counts: TableLike,
        source_counts: TableLike,
        biomes: Any,
        pairs: Any,
        taxonomy: Any = None,
        *,
        full_output: bool = False,
    ) -> Any:
        """Estimate each sink's proportions from its own source samples, such as its mother or donor.

        Parameters
        ----------
        sink_counts : table of shape (n_sinks, n_features)
            Its sample IDs must differ from the sources'.
        source_counts, biomes
            As passed to `fit`. The model itself stores only pooled samples.
        pairs : Series or mapping
            The family or patient of each source and sink, by sample ID. A source may have several, separated by
            commas. One with a missing value is a source of every sink.
        taxonomy : optional
            As in `fit`. By default, `taxonomy_`.
        full_output : bool, default=False
            Return a `Contributions` with string IDs. Its `pairing` tests paired sources against unrelated ones.

        Returns
        -------
        DataFrame of shape (n_sinks, n_nodes)
            As from `predict_proportions`.
        """
        if not self.match_ids:
            raise InputError("Paired sources are matched by exact feature ID. Set `match_ids` to True.")
        sinks = self._match_sinks(sink_counts, taxonomy, self.min_matched)
        sources = to_abundance_table(source_counts)
        if len(shared_ids := sources.samples.intersection(sinks.table.samples)):
            raise InputError(f"Sample IDs {format_ids(shared_ids)} are both sources and sinks. Give each its own ID.")
        biomes = align_biomes(biomes, source_counts)
        ontology = self.model_.ontology
        if differing := set(self.sources_) ^ set(ontology.paths[ontology.find_nodes(sources.get_labels(biomes))]):
            raise InputError(
                f"`biomes` and the model differ in the sources {format_ids(sorted(differing))}. Pass the "
                "`source_counts` and `biomes` that the model was fitted to."
            )
        if not isinstance(pairs, pd.Series | dict):
            raise InputError("`pairs` must be a Series or dict, indexed by the IDs of both the sources and the sinks.")
        pairs = align_labels(pairs, sink_counts, "pairs")
        with self._use_resources() as device:
            result = track_pairs(sinks, sources, biomes, pairs, self._get_seed(), device=device)
        warn_about_contributions(result)
        return result if full_output else _restore_labels(result.proportions, sink_counts)

    def attribute_taxa(
        self,
        counts: TableLike,
        taxonomy: Any = None,
        *,
        subtract: Any = None,
        batches: Any = None,
        max_removed: float = 0.5,
        full_output: bool = False,
    ) -> Any:
        """Estimate how much of each feature in each sample came from each source.

        Parameters
        ----------
        counts : table of shape (n_samples, n_features)
            To subtract negative controls, it should include them, with the counts that `fit` was given.
        taxonomy : optional
            As in `fit`. By default, `taxonomy_`.
        subtract : str or list of str, optional
            Biomes to subtract, as paths or as names that only one node has.
        batches : array-like of shape (n_samples,), optional
            Extraction batch of each sample. A control is subtracted from its own batch, or from all if it has none.
        max_removed : float, default=0.5
            If `subtract` covers every source, the maximum mean fraction of a sample that may be removed.
        full_output : bool, default=False
            Return the outputs of `attribute-taxa`, with string IDs: an `Attribution`, which also logs the subtraction
            by sample and by feature, and the remaining abundances as a `biom.Table`.

        Returns
        -------
        DataFrame of shape (n_rows, 5)
            `sample_id`, `feature_id`, `source` (a path or "Unknown"), `amount` and its `subtracted` part. The amounts
            sum to `counts`.
        """
        check_fraction("max_removed", max_removed)
        sinks = self._match_sinks(counts, taxonomy, min_matched=0)
        batches = align_labels(batches, counts, "batches")
        with self._use_resources() as device:
            result, remaining = attribute_taxa(
                sinks, to_biome_list(subtract), batches, self.min_matched, max_removed, device
            )
        if result.cross_contamination is not None and len(result.cross_contamination):
            emit_warning(
                f"Controls {format_ids(result.cross_contamination['source_sample'].unique())} contain reads from the "
                "table's samples. This cross-contamination was not counted as contaminant reads."
            )
        if not full_output:
            return restore_id_columns(result.amounts, counts, ["feature_id"])
        table = sinks.table
        if table.is_relative_frequency_table:
            remaining = normalize_rows(remaining)
        return result, biom.Table(remaining.T.tocsr(), list(table.features), list(table.samples))

    def subtract_sources(
        self, counts: TableLike, subtract: Any, taxonomy: Any = None, *, batches: Any = None, max_removed: float = 0.5
    ) -> pd.DataFrame:
        """Remove the reads of some sources, such as negative controls, from a table.

        Parameters
        ----------
        counts, subtract, taxonomy, batches, max_removed
            As in `attribute_taxa`.

        Returns
        -------
        DataFrame of shape (n_samples, n_features)
            The remaining abundances, with the IDs and units of `counts`. Relative abundances are renormalised.
        """
        _, remaining = self.attribute_taxa(
            counts, taxonomy, subtract=subtract, batches=batches, max_removed=max_removed, full_output=True
        )
        _, feature_ids = get_table_ids(counts)
        frame = remaining.to_dataframe(dense=True).T.reindex(columns=feature_ids, fill_value=0.0)
        return restore_sample_index(frame, counts).set_axis(restore_feature_ids(feature_ids, counts), axis=1)

    def evaluate(
        self,
        source_counts: TableLike,
        biomes: Any,
        taxonomy: Any = None,
        groups: Any = None,
        *,
        ontology: Any = None,
        folds: int = 8,
        fold_column: Any = None,
        test_counts: TableLike = None,
        full_output: bool = False,
    ) -> Any:
        """Cross-validate this tracker's parameters, as `evaluate-sources` does. The tracker itself is not fitted.

        Parameters
        ----------
        source_counts, biomes, taxonomy, groups, ontology
            As in `fit`.
        folds : int, default=8
            Number of folds, from 2 to 100.
        fold_column : array-like of shape (n_samples,), optional
            Each sample's fold, instead of `folds`. A sample with a negative fold is only trained on.
        test_counts : table of shape (n_test_samples, n_test_features), optional
            Samples to test on, instead of cross-validating. `biomes` and `taxonomy` must also cover them, by ID.
        full_output : bool, default=False
            Return the artifact's whole content as an `Evaluation`, with scores by biome and each sample's prediction.

        Returns
        -------
        DataFrame of shape (n_layers, n_metrics)
            For each `layer`: `top1`, `auc`, `f_max`, and the error, detection limit and interval coverage in mixtures.
        """
        self._check_parameters()
        check_integer("folds", folds, 2, 100)
        table = to_abundance_table(source_counts)
        test_tables = [] if test_counts is None else [to_abundance_table(test_counts)]
        biomes = align_biomes(biomes, source_counts)
        taxonomy = align_taxonomy(taxonomy, source_counts)
        groups = align_labels(groups, source_counts, "groups")
        fold_column = align_labels(fold_column, source_counts, "fold_column")
        ontology = build_ontology(ontology, biomes, table, *test_tables)
        options = self._build_options()
        plan = CrossValidationPlan.build(
            table, ontology, biomes, groups, int(folds), fold_column, next(iter(test_tables), None), options.seed
        )
        with self._use_resources() as device:
            fold_results = [evaluate_fold(plan, fold, taxonomy, options, device) for fold in range(plan.fold_count)]
        evaluation = collect_evaluation(plan, self.objective, fold_results)
        return evaluation if full_output else evaluation.layers

    def save(self, directory: str | Path) -> None:
        """Write the model's files, which import as a `SourceModel` artifact.

        Parameters
        ----------
        directory : str or Path
            Created if it doesn't exist. model.json includes `taxonomy_`. The prediction parameters are not part of the
            model, so a warning names those that differ from their defaults.
        """
        self._check_fitted()
        Path(directory).mkdir(parents=True, exist_ok=True)
        self.model_.save(Path(directory))
        if self.taxonomy_ is not None:
            path = Path(directory) / "model.json"
            write_record(path, read_record(path, dict) | {"taxonomy": self.taxonomy_.to_dict()})
        self._warn_about_unsaved_parameters(_PREDICTION_PARAMETERS, SourceTracker())

    @classmethod
    def load(cls, directory: str | Path, **parameters: Any) -> SourceTracker:
        """Read a fitted tracker.

        Parameters
        ----------
        directory : str or Path
            Written by `save`, or an exported or unzipped `SourceModel` artifact.
        **parameters
            As in `from_model`.

        Returns
        -------
        SourceTracker
        """
        model_directory = find_model_directory(directory)
        path = model_directory / "model.json"
        if "habitats" in read_record(path, dict):
            raise InputError(f"{model_directory} holds an assembly model. Use `KeystoneEstimator.load`.")
        tracker = cls.from_model(SourceModel.load(model_directory), **parameters)
        if lineages := read_record(path, _StoredTaxonomy).taxonomy:
            tracker.taxonomy_ = pd.Series(lineages, dtype=object)
        return tracker

    @classmethod
    def load_reference(cls, **parameters: Any) -> SourceTracker:
        """Load the packaged model of bacterial and archaeal biomes, which matches features by lineage.

        Parameters
        ----------
        **parameters
            As in `from_model`.

        Returns
        -------
        SourceTracker
        """
        return cls.from_model(load_reference(), **parameters)

    @classmethod
    def from_model(cls, model: SourceModel, **parameters: Any) -> SourceTracker:
        """Create a fitted tracker from a model.

        Parameters
        ----------
        model : SourceModel
            A fitted model, such as the view of an artifact.
        **parameters
            Constructor parameters. `objective`, `feature_selection` and `random_state` default to the model's.

        Returns
        -------
        SourceTracker
        """
        summary = model.summary
        tracker = cls(model.objective, random_state=summary.seed, feature_selection=summary.feature_selection)
        tracker.set_params(**parameters)._check_parameters()
        return tracker._set_model(model, None)

    def _set_model(self, model: SourceModel, taxonomy: pd.Series | None) -> SourceTracker:
        self.model_ = model
        self.sources_ = model.source_paths
        self.taxonomy_ = None if taxonomy is None else taxonomy.where(taxonomy.notna(), "")
        return self

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("objective", self.objective, OBJECTIVES)
        check_boolean("feature_selection", self.feature_selection)
        check_boolean("match_ids", self.match_ids)
        check_fraction("min_matched", self.min_matched)
        if not isinstance(self.config, SourceConfig | None):
            raise InputError(f"`config` must be a SourceConfig or None, but is {self.config!r}.")

    def _build_options(self, pretrained: SourceModel | None = None) -> FitOptions:
        config = self.config or DEFAULT_CONFIG
        return FitOptions(self.objective, bool(self.feature_selection), self._get_seed(), pretrained, config)

    def _match_sinks(self, counts: TableLike, taxonomy: Any, min_matched: float) -> Sinks:
        self._check_fitted()
        if self.objective != self.model_.objective:
            raise InputError(
                f"`objective` is {self.objective!r}, but the model was fitted with {self.model_.objective!r}. Fit it "
                "again, or use `predict_biomes` with the fitted objective to classify samples."
            )
        table = to_abundance_table(counts)
        lineages = align_taxonomy(taxonomy, counts)
        if lineages is None and self.taxonomy_ is not None:
            # Unlike a taxonomy that is passed with the sinks, the one from `fit` need not cover their features.
            lineages = self.taxonomy_.reindex(table.features)
            lineages = lineages.where(lineages.notna(), get_lineages(table.features, None))
        return match_sinks(self.model_, table, lineages, self.match_ids, min_matched, self.config or DEFAULT_CONFIG)


def _restore_labels(proportions: pd.DataFrame, counts: TableLike) -> pd.DataFrame:
    """Give a result the sample index of `counts`, and column labels of pandas' default string dtype."""
    return restore_sample_index(proportions, counts).set_axis(list(proportions.columns), axis=1)


def warn_about_contributions(contributions: Contributions) -> Contributions:
    """Warn about sinks that match the model poorly or that it was trained on, and return `contributions`."""
    if len(sample_ids := contributions.poorly_matched):
        emit_warning(
            f"Under half of the reads match the model in {format_count(sample_ids, 'sample')}: "
            f"{format_ids(sample_ids)}."
        )
    if training_ids := contributions.summary.training_samples:
        emit_warning(
            f"The model was trained on {format_ids(training_ids)}, so they match themselves. Use `evaluate-sources`, "
            "or `SourceTracker.evaluate` in Python."
        )
    return contributions
