"""The tuned constants of the keystone analysis. `benchmarks/ablations` measures what each is worth."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingConfig:
    """Training, cross-validation and selection of the composition networks."""

    # Each network's Adam steps, initial learning rate, and regularization strengths to cross-validate.
    cnode_step_count: int = 400
    cnode_learning_rate: float = 0.006
    cnode_regularization_strengths: tuple[float, ...] = (1.0, 8.0, 50.0)
    steady_state_step_count: int = 600
    steady_state_learning_rate: float = 0.028  # divided by the square root of the taxon count
    steady_state_regularization_strengths: tuple[float, ...] = (2.0, 12.0, 45.0)
    mlp_step_count: int = 400
    mlp_learning_rate: float = 0.004
    mlp_polyak_weight: float = 0.05  # of the newest step in the moving average of its parameters
    mlp_max_hidden_size: int = 256
    mlp_hidden_dropout_rate: float = 0.3
    mlp_max_input_dropout_rate: float = 0.25
    covariate_gain: float = 3.0  # covariates' effects are larger than a taxon's, so they learn this much faster

    # The weight magnitudes at which the dynamics' penalty changes from quadratic to linear, and to logarithmic.
    penalty_scales: tuple[float, float] = (0.004, 0.03)
    # Adaptive penalty: a taxon whose log-linear effects exceed this multiple of the median is penalized less.
    effect_scale_threshold: float = 6.0
    inoculum_effect_scale_threshold: float = 2.0  # for synthetic communities, whose effects are not confounded
    effect_scale_exponent: float = 1.5

    early_stopping_steps: int = 60  # with no improvement. Synthetic communities' errors are too noisy to stop on
    # `auto` prefers a model only if it cuts the held-out error to this ratio, which other folds would not reverse.
    max_error_ratio: float = 0.9
    # Above this error of the MLP, hosts and chance shape a sample far more than its taxa do, so `auto` skips dynamics.
    max_baseline_error: float = 0.2
    weight_exponent: float = 8.0  # in an average, a network with 9% more error has half the weight
    # The chosen strength comes from a coarse grid and biases scores, so bootstrap refits vary it by this factor.
    bootstrap_regularization_range: float = 4.0


TRAINING = TrainingConfig()


@dataclass(frozen=True)
class RegressionConfig:
    """The log-linear regression. Effects and abundances are in natural logs."""

    sweep_count: int = 4
    block_count: int = 8  # of source taxa that a sweep updates in parallel

    # Detection limit
    truncation_iterations: int = 15
    min_rarest_taxon_count: int = 12  # with fewer, in effect, all samples share one detection limit
    inoculum_pseudocount: float = 1e-3  # relative abundance of a taxon that was inoculated and not detected

    # Bimodal taxa
    mixture_iterations: int = 25
    min_mode_gap: float = 4.0
    max_within_mode_variance: float = 0.8  # as a fraction of the taxon's total variance
    max_mode_correlation: float = 0.7  # with another taxon's presence

    # Latent factors
    max_factor_count: int = 6
    quadratic_factor_count: int = 3
    min_factor_taxa: int = 4  # in effect, so that a few variants of one organism are not a factor
    factor_prior_variance: float = 0.2  # of a factor score around its estimate from presence

    # Sample correlation
    independence_alpha: float = 0.01
    pair_false_discovery_rate: float = 0.3  # a missed pair makes tests liberal, and a false one costs little power
    missed_pair_factor: float = 2.0  # in a time series, half of the correlation is in pairs that are not selected
    selection_bias_weight: float = 1.0  # of the correction for a taxon's own part in selecting pairs
    correlation_sweep: int = 2  # at which the correlation is estimated again, without the effects
    significant_effect_alpha: float = 0.05  # family-wise, for the effects that a target's coefficient is net of
    max_cluster_fraction: float = 0.2

    # Shrinkage
    max_rescaling: float = 2.0  # of posterior means, by constrained Bayes
    model_error: float = 0.15  # standard deviation of the log of a factor on all of a taxon's effects

    # Covariates
    lack_of_fit_alpha: float = 0.01  # family-wise, over all responses
    min_unconfounded_variation: float = 2.0  # sum of squares of a taxon's residualized presence


REGRESSION = RegressionConfig()


@dataclass(frozen=True)
class InferenceConfig:
    """Hypothesis tests and intervals."""

    max_target_count: int = 128  # targets in the association test
    # Misassigned reads associate a taxon with its relatives, so this fraction of its strongest targets is dropped.
    dropped_target_fraction: float = 0.025
    # On observational data, the null hypothesis allows effects of this multiple of the median taxon's,
    null_effect_ratio: float = 2.0
    # and of at least this multiple of the residual standard deviation.
    negligible_effect: float = 0.12
    min_absence_fraction: float = 0.03  # rarer absences mark disturbed samples
    min_edge_effect: float = 0.01  # in natural logs: at great depth, an additive model's misfit is significant
    screening_alpha: float = 0.01  # an edge with a smaller p-value raises the weight of its source's other edges
    mediation_z_score: float = 2.0  # standard errors by which a mediated edge must shrink without its mediator
    interaction_alpha: float = 0.05  # a pair with a smaller p-value has its effects estimated from its cell means


INFERENCE = InferenceConfig()
