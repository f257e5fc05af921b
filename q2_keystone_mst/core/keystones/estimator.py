"""The Python interface to keystone analysis."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..compute import use_compute_resources
from ..data.conversion import TableLike, get_table_ids, to_table
from ..data.labels import align_labels, align_taxonomy
from ..data.original_ids import restore_feature_ids, restore_id_columns, restore_sample_index
from ..data.parameters import check_choice, check_fraction, check_integer
from ..errors import InputError, format_count, format_ids
from ..io.artifact_paths import find_model_directory
from ..io.model_files import read_record
from ..notices import emit_warning
from ..stats.base_estimator import TorchEstimator
from .covariates import select_sample_covariates
from .inference.network import infer_network
from .inference.pairwise import compute_pairwise_keystoneness
from .inference.prediction_intervals import compute_prediction_intervals
from .inference.ranking import Ranking, rank_by_habitat
from .inference.refitting import refit_model
from .inference.significance import rank_and_test_keystones
from .inference.study_design import StudyDesign
from .inputs import (
    align_variables,
    attach_covariates,
    build_communities,
    build_gene_content,
    build_study_design,
    to_feature_ids,
)
from .limits import DEFAULT_MAX_TAXA, MAX_MODELED_TAXA, MAX_PAIRED_TAXA
from .models.ensemble import add_members, fit_ensemble_members
from .models.fitting import fit_assembly_model
from .models.habitats import AssemblyModel, iterate_habitats
from .models.registry import METHOD_CHOICES
from .models.training_table import is_training_table
from .scoring.prediction import Prediction, predict_composition
from .scoring.results import METRICS, NULL_MODELS
from .scoring.scores import Scoring, score_keystones
from .scoring.sensitivity import compute_function_sensitivity

_SCORING_PARAMETERS = ("metric", "null", "min_prevalence", "min_coverage", "null_refits")


class KeystoneEstimator(TorchEstimator):
    """Learn a habitat's assembly rules, and find keystone taxa by removing each in silico.

    The defaults give the results of `qiime keystone-mst identify-keystones`.

    A *table* is a DataFrame with samples as rows, a `biom.Table` or an AnnData. Per-sample data is aligned with it by
    index if it is a Series or DataFrame, and by row order if it is a list or array.

    Parameters
    ----------
    method : {"auto", "cnode2", "steady-state", "mlp", "log-linear"}, default="auto"
        The assembly model. "auto" selects it by cross-validation.
    device : {"auto", "cpu", "cuda"}, default="auto"
        "auto" uses a CUDA GPU if there is one.
    random_state : int, RandomState or None, default=0
        An integer gives the same result on each call.
    ensemble_size : int, default=20
        Number of bootstrap refits or posterior draws for the 90% intervals, up to 200. 0 gives no intervals.
    max_taxa : int, default=1500
        Maximum number of taxa to model, by prevalence. The others stay in the composition and get no score.
    metric : {"braycurtis", "jensenshannon", "weighted-unifrac"}, default="braycurtis"
        Dissimilarity between compositions. "weighted-unifrac" needs a `phylogeny`.
    null : {"predicted", "observed"}, default="predicted"
        The composition that a single removal is compared with, after renormalising it without the taxon.
    min_prevalence : float, default=0.1
        Minimum fraction of samples that a ranked taxon must occur in.
    min_coverage : float, default=0.5
        Minimum fraction of a sample's reads in features that have gene content, for a functional score.
    null_refits : int, default=20
        Number of nearest taxa, in prevalence and abundance, that give a taxon's null keystoneness: from 10 to 1,000.
        0 skips the hypothesis test.
    threads : int, default=0
        Number of CPU threads. 0 uses the available cores.

    Attributes
    ----------
    model_ : AssemblyModel
        The fitted model, as an `AssemblyModel` artifact holds it.
    summary_ : DataFrame of shape (n_habitats, n_statistics)
        The selected method, and its held-out error beside those of the baselines.

    Examples
    --------
    >>> estimator = KeystoneEstimator().fit(counts, groups=metadata["subject"])
    >>> estimator.rank_keystones(counts).query("supported == 'yes'")
    """

    def __init__(
        self,
        method: str = "auto",
        device: str = "auto",
        random_state: int | np.random.RandomState | None = 0,
        *,
        ensemble_size: int = 20,
        max_taxa: int = DEFAULT_MAX_TAXA,
        metric: str = "braycurtis",
        null: str = "predicted",
        min_prevalence: float = 0.1,
        min_coverage: float = 0.5,
        null_refits: int = 20,
        threads: int = 0,
    ) -> None:
        self.method = method
        self.device = device
        self.random_state = random_state
        self.ensemble_size = ensemble_size
        self.max_taxa = max_taxa
        self.metric = metric
        self.null = null
        self.min_prevalence = min_prevalence
        self.min_coverage = min_coverage
        self.null_refits = null_refits
        self.threads = threads

    def fit(
        self,
        counts: TableLike,
        covariates: Any = None,
        groups: Any = None,
        *,
        habitats: Any = None,
        assemblages: TableLike = None,
        metadata: Any = None,
    ) -> KeystoneEstimator:
        """Fit an assembly model, with its ensemble.

        Parameters
        ----------
        counts : table of shape (n_samples, n_features)
            Counts or relative abundances.
        covariates : array-like of shape (n_samples,) or (n_samples, n_covariates), or list of str, optional
            Variables to adjust for, such as study or age, or their column names in `metadata`. Numeric columns are
            continuous. String, boolean and categorical columns have an effect for each level.
        groups : array-like of shape (n_samples,), optional
            Subject or study of each sample. A group's samples are held out and resampled together.
        habitats : array-like of shape (n_samples,), optional
            Habitat of each sample. Each habitat gets its own model.
        assemblages : table of shape (n_samples, n_features), optional
            For synthetic communities: the taxa that were inoculated, whether or not they survived.
        metadata : DataFrame of shape (n_samples, n_columns), optional
            Sample metadata, if `covariates` are column names.

        Returns
        -------
        KeystoneEstimator
            This estimator.
        """
        self._check_parameters()
        design = build_study_design(counts, assemblages, habitats, groups, covariates, metadata)
        values = design.communities.table.values.data
        if values.min() == values.max():
            raise InputError(
                f"Every nonzero value of the table is {values[0]:g}, so it holds presence and no abundances to learn "
                "from. Give counts or relative abundances."
            )
        with self._use_resources() as device:
            model = fit_assembly_model(
                attach_covariates(design),
                design.groups,
                design.habitats,
                self.method,
                int(self.ensemble_size),
                int(self.max_taxa),
                self._get_seed(),
                device,
            )
        for name, habitat in model.habitats.items():
            if not habitat.fit.beats_no_interactions:
                subject = f"The model for {name!r}" if name else "The model"
                emit_warning(f"{subject} does not beat one with no interactions, so rely only on supported taxa.")
        if model.too_small:
            emit_warning(f"Habitats {format_ids(model.too_small)} have too few samples to fit, and get no scores.")
        return self._set_model(model)

    def compute_keystoneness(
        self,
        counts: TableLike,
        *,
        habitats: Any = None,
        assemblages: TableLike = None,
        phylogeny: Any = None,
        gene_content: pd.DataFrame | None = None,
        full_output: bool = False,
    ) -> Any:
        """Score the removal of each modelled taxon from each sample that has it.

        Keystoneness is `impact * (1 - abundance)`, where `impact` is the dissimilarity between the composition
        predicted after the removal and the null composition (Wang et al. 2024).

        Parameters
        ----------
        counts : table of shape (n_samples, n_features)
            The training samples or new ones.
        habitats, assemblages : optional
            As in `fit`. Only new samples need `habitats`.
        phylogeny : skbio.TreeNode, optional
            A rooted tree of the features, for the metric "weighted-unifrac".
        gene_content : DataFrame of shape (n_features, n_genes), optional
            Gene copy numbers. If given, communities are compared by gene profile, which is functional keystoneness.
        full_output : bool, default=False
            Return the artifact's whole content as a `Keystoneness`, with string IDs.

        Returns
        -------
        DataFrame of shape (n_removals, n_columns)
            `sample_id`, `feature_id`, `abundance`, `impact` and `keystoneness`, in the table's sample order. An
            ensemble adds `lower` and `upper`, and habitats add `habitat`.
        """
        design = self._build_design(counts, assemblages, habitats)
        if gene_content is None:
            scoring = self._build_scoring(phylogeny)
        elif phylogeny is None:
            scoring = self._build_gene_scoring(gene_content, design)
        else:
            raise InputError("Functional keystoneness doesn't use a phylogeny. Give `phylogeny` or `gene_content`.")
        with self._use_resources() as device:
            keystoneness = score_keystones(self.model_, design.communities, scoring, design.habitats, device)
        return keystoneness if full_output else restore_id_columns(keystoneness.scores, counts, ["feature_id"])

    def rank_keystones(
        self,
        counts: TableLike,
        covariates: Any = None,
        groups: Any = None,
        *,
        habitats: Any = None,
        assemblages: TableLike = None,
        metadata: Any = None,
        phylogeny: Any = None,
        gene_content: pd.DataFrame | None = None,
        full_output: bool = False,
    ) -> Any:
        """Rank taxa by median keystoneness, and test each at a false discovery rate of 5%.

        A table other than the training table is a replication cohort, as in `test-keystones`. The method is fitted to
        it alone, and a taxon is supported only if its effects also have the direction that `model_` predicts. The
        estimator is unchanged.

        Parameters
        ----------
        counts : table of shape (n_samples, n_features)
            The training table or another cohort.
        covariates, groups, habitats, assemblages : optional
            As in `fit`. The model records its training samples' covariates, groups and habitats. Covariates that it
            was not fitted with are adjusted for in addition.
        metadata : DataFrame of shape (n_samples, n_columns), optional
            Each column is tested as a confounder of the supported taxa, which adds the column `explained_by`.
        phylogeny : skbio.TreeNode, optional
            A rooted tree of the features, for the metric "weighted-unifrac".
        gene_content : DataFrame of shape (n_features, n_genes), optional
            Gene copy numbers, which add `functional_rank`, `functional_median` and `functional_mad`.
        full_output : bool, default=False
            Return a `Ranking` with string IDs, which also has the supported edges and estimates by covariate level.

        Returns
        -------
        DataFrame of shape (n_taxa, n_columns)
            Indexed by feature ID, in order of rank: `rank`, `median`, `mad`, `prevalence`, `p_value`, `q_value`,
            `supported` ("yes" or "no"), `status` and the artifact's other columns.
        """
        design = self._build_design(counts, assemblages, habitats, groups, covariates, metadata)
        communities = design.communities
        scoring = self._build_scoring(phylogeny)
        gene_scoring = None if gene_content is None else self._build_gene_scoring(gene_content, design)
        seed = self._get_seed()
        with self._use_resources() as device:
            discovery_model = None if is_training_design(self.model_, design) else self.model_
            model = self.model_ if discovery_model is None else refit_model(self.model_, design, seed, device)
            if self.ensemble_size and not count_ensemble_members(model):
                indices = range(self.ensemble_size)
                members = fit_ensemble_members(
                    model, communities, design.groups, indices, seed, device, design.habitats
                )
                model = add_members(model, [members])
            keystoneness = score_keystones(model, communities, scoring, design.habitats, device)
            if gene_scoring is not None:
                functional = score_keystones(_drop_ensemble(model), communities, gene_scoring, design.habitats, device)
                keystoneness = replace(keystoneness, functional=functional.scores)
        if self.null_refits:
            with use_compute_resources("cpu", 1):
                ranking = rank_and_test_keystones(
                    keystoneness, model, design, self.min_prevalence, self.null_refits, seed, discovery_model
                )
        else:
            ranking = Ranking(rank_by_habitat(keystoneness, self.min_prevalence))
        if full_output:
            return ranking
        table = ranking.to_frame()
        return table.set_axis(restore_feature_ids(table.index, counts))

    def infer_interactions(
        self,
        counts: TableLike,
        covariates: Any = None,
        groups: Any = None,
        *,
        habitats: Any = None,
        assemblages: TableLike = None,
        metadata: Any = None,
        taxonomy: pd.Series | None = None,
        full_output: bool = False,
    ) -> Any:
        """Estimate the change in each taxon's log abundance when each other taxon is present.

        Parameters
        ----------
        counts : table of shape (n_samples, n_features)
            The training table or another cohort.
        covariates, groups, habitats, assemblages, metadata : optional
            As in `fit`. Covariates are adjusted for in addition to the model's.
        taxonomy : Series of shape (n_features,), optional
            Lineage by feature ID, for the column `same_genus`.
        full_output : bool, default=False
            Return a `Network` with string IDs, which also has the tables of taxa and of mutual exclusions.

        Returns
        -------
        DataFrame of shape (n_edges, n_columns)
            A row for each testable pair: `source`, `target`, `effect`, its 90% confidence interval (`lower`, `upper`),
            `q_value`, `supported` and the artifact's other columns.
        """
        design = self._build_design(counts, assemblages, habitats, groups, covariates, metadata)
        with use_compute_resources("cpu", 1):
            network = infer_network(self.model_, design, align_taxonomy(taxonomy, counts))
        return network if full_output else restore_id_columns(network.edges, counts, ["source", "target"])

    def compute_pairwise_keystoneness(
        self,
        counts: TableLike,
        covariates: Any = None,
        groups: Any = None,
        *,
        features: Iterable | None = None,
        top: int = 30,
        habitats: Any = None,
        assemblages: TableLike = None,
        metadata: Any = None,
        phylogeny: Any = None,
    ) -> pd.DataFrame:
        """Score the joint removal of each pair of taxa.

        Parameters
        ----------
        counts : table of shape (n_samples, n_features)
            The training table or another cohort.
        covariates, groups, habitats, assemblages, metadata : optional
            As in `fit`. Covariates are adjusted for in addition to the model's.
        features : list, optional
            IDs of the taxa to pair, 100 at most.
        top : int, default=30
            Without `features`, the number of prevalent taxa to pair, by mean keystoneness.
        phylogeny : skbio.TreeNode, optional
            A rooted tree of the features, for the metric "weighted-unifrac".

        Returns
        -------
        DataFrame of shape (n_pairs, n_columns)
            `first`, `second`, `joint`, `expected`, `excess`, `q_value` and the artifact's other columns, in descending
            order of `excess`.
        """
        check_integer("top", top, 2, MAX_PAIRED_TAXA)
        design = self._build_design(counts, assemblages, habitats, groups, covariates, metadata)
        scoring = replace(self._build_scoring(phylogeny), null="predicted")
        with self._use_resources() as device:
            pairs = compute_pairwise_keystoneness(self.model_, design, to_feature_ids(features), top, scoring, device)
        return restore_id_columns(pairs, counts, ["first", "second"])

    def compute_function_sensitivity(
        self, counts: TableLike, gene_content: pd.DataFrame, *, habitats: Any = None, assemblages: TableLike = None
    ) -> pd.DataFrame:
        """Rank genes by their mean relative change in abundance when a taxon is removed.

        Parameters
        ----------
        counts : table of shape (n_samples, n_features)
            The training samples or new ones.
        gene_content : DataFrame of shape (n_features, n_genes)
            Gene copy numbers.
        habitats, assemblages : optional
            As in `fit`. Only new samples need `habitats`.

        Returns
        -------
        DataFrame of shape (n_genes, 6)
            Indexed by gene ID: `rank`, `sensitivity`, `mean_abundance`, `prevalence` and the sample counts.
        """
        design = self._build_design(counts, assemblages, habitats)
        genes = build_gene_content(gene_content, design.communities, self.min_coverage)
        with self._use_resources() as device:
            return compute_function_sensitivity(self.model_, design.communities, genes, design.habitats, device)

    def predict_composition(
        self,
        presence: TableLike,
        covariates: Any = None,
        *,
        add: Any = None,
        remove: Any = None,
        habitats: Any = None,
        full_output: bool = False,
    ) -> Any:
        """Predict relative abundances from the taxa that are present.

        Parameters
        ----------
        presence : table of shape (n_samples, n_features)
            Booleans or abundances. A feature is present where its value is not zero.
        covariates : array-like of shape (n_samples,) or (n_samples, n_columns), optional
            Must include the model's covariates. By default, training samples have their recorded values, and new
            samples have the training mean.
        add, remove : feature ID or list of them, optional
            Features to add to, or remove from, every sample before predicting.
        habitats : array-like of shape (n_samples,), optional
            As in `fit`. Only new samples need it.
        full_output : bool, default=False
            Return a `Prediction`, which has a sparse matrix and string IDs.

        Returns
        -------
        DataFrame of shape (n_samples, n_features)
            Rows sum to 1. It has the index and columns of `presence`, and a column for each new feature in `add`. A
            sample that `remove` leaves empty is omitted, with a warning.
        """
        prediction = self._predict(presence, covariates, add, remove, habitats)
        if len(empty_samples := prediction.empty_samples):
            emit_warning(
                f"`remove` leaves no feature in {format_count(empty_samples, 'sample')}. "
                f"Left out: {format_ids(empty_samples, 100)}."
            )
        if len(unknown_ids := prediction.features.difference(self.model_.features)):
            emit_warning(
                f"Features {format_ids(unknown_ids)} are not in the model's training table. They get the relative "
                "abundance of a rare taxon, which is not a prediction."
            )
        if full_output:
            return prediction
        _, feature_ids = get_table_ids(presence)
        feature_ids = feature_ids.union(prediction.features, sort=False)
        composition = pd.DataFrame(prediction.relative_abundances.toarray(), prediction.samples, prediction.features)
        composition = composition.reindex(columns=feature_ids, fill_value=0.0)
        composition.columns = restore_feature_ids(feature_ids, presence)
        return restore_sample_index(composition, presence)

    def predict_intervals(
        self,
        presence: TableLike,
        training_counts: TableLike,
        covariates: Any = None,
        *,
        add: Any = None,
        remove: Any = None,
        habitats: Any = None,
        assemblages: TableLike = None,
        full_output: bool = False,
    ) -> Any:
        """Predict relative abundances with 90% prediction intervals, from the errors on held-out assemblages.

        Parameters
        ----------
        presence : table of shape (n_samples, n_features)
            As in `predict_composition`.
        training_counts : table of shape (n_training_samples, n_training_features)
            The table that was given to `fit`.
        covariates, add, remove, habitats : optional
            As in `predict_composition`.
        assemblages : table of shape (n_training_samples, n_training_features), optional
            The assemblages that were given to `fit`.
        full_output : bool, default=False
            Return a `PredictedCommunities` with string IDs, whose `samples` flags out-of-distribution samples.

        Returns
        -------
        DataFrame of shape (n_present, n_columns)
            A row for each taxon in each sample: `sample_id`, `feature_id`, `predicted`, `lower` and `upper`.
        """
        prediction = self._predict(presence, covariates, add, remove, habitats)
        training = build_communities(training_counts, assemblages)
        with self._use_resources() as device:
            predicted = compute_prediction_intervals(prediction, self.model_, training, self._get_seed(), device)
        return predicted if full_output else restore_id_columns(predicted.intervals, presence, ["feature_id"])

    def save(self, directory: str | Path) -> None:
        """Write the model's files, which import as an `AssemblyModel` artifact.

        Parameters
        ----------
        directory : str or Path
            Created if it doesn't exist. The scoring parameters are not part of the model, so a warning names those
            that differ from their defaults.
        """
        self._check_fitted()
        Path(directory).mkdir(parents=True, exist_ok=True)
        self.model_.save(Path(directory))
        self._warn_about_unsaved_parameters(_SCORING_PARAMETERS, KeystoneEstimator())

    @classmethod
    def load(cls, directory: str | Path, **parameters: Any) -> KeystoneEstimator:
        """Read a fitted estimator.

        Parameters
        ----------
        directory : str or Path
            Written by `save`, or an exported or unzipped `AssemblyModel` artifact.
        **parameters
            As in `from_model`.

        Returns
        -------
        KeystoneEstimator
        """
        model_directory = find_model_directory(directory)
        if "ontology" in read_record(model_directory / "model.json", dict):
            raise InputError(f"{model_directory} holds a source model. Use `SourceTracker.load`.")
        return cls.from_model(AssemblyModel.load(model_directory), **parameters)

    @classmethod
    def from_model(cls, model: AssemblyModel, **parameters: Any) -> KeystoneEstimator:
        """Create a fitted estimator from a model.

        Parameters
        ----------
        model : AssemblyModel
            A fitted model, such as the view of an artifact.
        **parameters
            Constructor parameters. `method`, `random_state` and `ensemble_size` default to the model's.

        Returns
        -------
        KeystoneEstimator
        """
        fit = next(iter(model.habitats.values())).fit
        estimator = cls(
            method=fit.method if fit.chosen_from == [fit.method] and fit.method in METHOD_CHOICES else "auto",
            random_state=fit.seed or 0,
            ensemble_size=count_ensemble_members(model),
        )
        estimator.set_params(**parameters)._check_parameters()
        return estimator._set_model(model)

    def _set_model(self, model: AssemblyModel) -> KeystoneEstimator:
        self.model_ = model
        self.summary_ = model.summary().infer_objects()
        return self

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("method", self.method, METHOD_CHOICES)
        check_choice("metric", self.metric, METRICS)
        check_choice("null", self.null, NULL_MODELS)
        check_integer("ensemble_size", self.ensemble_size, 0, 200)
        check_integer("max_taxa", self.max_taxa, 2, MAX_MODELED_TAXA)
        if self.null_refits != 0:
            check_integer("null_refits", self.null_refits, 10, 1000)
        check_fraction("min_prevalence", self.min_prevalence)
        check_fraction("min_coverage", self.min_coverage)

    def _build_design(self, counts: TableLike, assemblages: TableLike, *sample_data: Any) -> StudyDesign:
        self._check_fitted()
        if assemblages is None and any(habitat.fit.designed for habitat in self.model_.habitats.values()):
            emit_warning("The model was fitted with `assemblages`. Without them, taxa that died out count as absent.")
        return build_study_design(counts, assemblages, *sample_data)

    def _build_scoring(self, phylogeny: Any) -> Scoring:
        if phylogeny is not None and not hasattr(phylogeny, "tips"):
            raise InputError(
                f"`phylogeny` must be a skbio.TreeNode, not {type(phylogeny).__name__}. Read a Newick file with "
                "`skbio.TreeNode.read(path, convert_underscores=False)`."
            )
        return Scoring(self.metric, self.null, phylogeny)

    def _build_gene_scoring(self, gene_content: pd.DataFrame, design: StudyDesign) -> Scoring:
        metric = "braycurtis" if self.metric == "weighted-unifrac" else self.metric
        return Scoring(metric, self.null, genes=build_gene_content(gene_content, design.communities, self.min_coverage))

    def _predict(self, presence: TableLike, covariates: Any, add: Any, remove: Any, habitats: Any) -> Prediction:
        self._check_fitted()
        table = to_table(presence)
        model = self.model_
        covariates = align_variables(covariates, presence, "covariates")
        if covariates is not None:
            covariates = select_sample_covariates(covariates, model.covariates, table.samples)
        elif model.covariates:
            training_ids = [sample_id for habitat in model.habitats.values() for sample_id in habitat.covariates.index]
            if len(new_ids := table.samples.difference(training_ids)):
                emit_warning(
                    f"Samples {format_ids(new_ids)} are predicted at the training mean of the covariates "
                    f"{format_ids(model.covariates)}. Give their values as `metadata`, or as `covariates` in Python."
                )
        habitats = align_labels(habitats, presence, "habitats")
        with self._use_resources() as device:
            return predict_composition(
                model, table, to_feature_ids(remove), habitats, device, covariates, to_feature_ids(add)
            )


def is_training_design(model: AssemblyModel, design: StudyDesign) -> bool:
    """Return whether each habitat's samples in `design` are those that `model` was fitted to."""
    habitats = iterate_habitats(model, design.communities, design.habitats)
    return all(is_training_table(habitat, communities) for _, habitat, communities in habitats)


def count_ensemble_members(model: AssemblyModel) -> int:
    """Count the model's bootstrap refits or posterior draws, without the fit to all samples."""
    return max(habitat.member_count for habitat in model.habitats.values()) - 1


def _drop_ensemble(model: AssemblyModel) -> AssemblyModel:
    habitats = {
        name: replace(habitat, weights={key: array[:1] for key, array in habitat.weights.items()})
        for name, habitat in model.habitats.items()
    }
    return replace(model, habitats=habitats)
