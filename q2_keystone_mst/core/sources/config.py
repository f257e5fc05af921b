"""Hyperparameters of source tracking. docs/benchmarks.md has their ablations."""

from dataclasses import dataclass, replace
from pathlib import Path


@dataclass(frozen=True)
class SourceConfig:
    """Hyperparameters of fitting and tracking."""

    # Size limits, which bound time and memory for any training table.
    max_taxa: int = 8000
    max_feature_ids: int = 6000  # rarer feature IDs are pooled
    max_unclustered_samples: int = 2048  # up to this count, only `min_pool_size` limits the number of profiles
    max_profiles: int = 1024  # the number of clusters for a larger table
    max_network_inputs: int = 2500
    hidden_units: int = 128

    # Privacy.
    min_pool_size: int = 2  # distinct samples in a profile, unless its source has fewer

    # Classifier training.
    steps_per_sqrt_sample: float = 8
    batch_size: int = 128
    learning_rate: float = 6e-3
    weight_decay: float = 0.5
    input_dropout: float = 0.5  # each sample's dropout rate is uniform between 0 and this
    source_balance: float = 0.5  # 0 samples sources in proportion to their weights, and 1 uniformly
    min_group_size: int = 10  # a group's samples of one source have a total weight of 1, or less in a smaller group
    internal_node_loss_weight: float = 0.15  # of the term that reads an internal label as "none of the children"

    # Unmixing.
    power_exponent: float = 0.5  # abundances are raised to this, so that rare taxa have a say
    em_iterations: int = 14
    over_relaxation: bool = True  # each round goes half as far again as plain expectation-maximisation
    # A component with less weight by the last round leaves the fit, which saves most work.
    min_component_weight: float = 2e-3
    sparsity_factor: float = 0.34  # how hard the last round favours the sources that already have weight
    prior_floor: float = 0.05  # added to the network's probabilities, so that it can't rule a source out
    rank_smoothing: float = 0.02  # the part of a clade that counts toward reads named no lower than the clade

    # The reference's part in unmixing.
    reference_directory: Path = Path(__file__).parent / "reference" / "trained"  # the folder of its model
    reference_weight: float = 1  # its starting weight, over the sources'. 0 leaves the reference out
    reference_id_weight: float = 1.25  # makes up for tempering, under which a genus weighs more when it is split
    assignment_floor: float = 0.01  # as `prior_floor`, where sources divide a reference biome's reads
    min_biome_weight: float = 0.2  # a source is made of the reference biomes that explain this much of it
    # A biome like those counts toward it too: not at all at the first Bhattacharyya coefficient, wholly at the second.
    similarity_range: tuple[float, float] = (0.58, 0.68)
    similarity_range_by_id: tuple[float, float] = (0.7, 0.8)  # a sink from the sources' own study needs less allowance

    # What a source can supply.
    use_upper_bounds: bool = True
    upper_bound_factor: float = 3.5  # times a feature's fourth-power mean in the source
    exceedance_quantile: float = 0.9  # a sink may exceed that by as much as this share of the source's own samples do
    min_ratio_agreement: float = 0.6  # a source stands in a sink as it was sampled if its ratios agree this well
    # A stranger has at most this many reads in shared features for each in new ones.
    max_shared_to_novel_ratio: float = 4
    # With this much in known features, a sink's lineages are matched as they are spelled.
    min_exact_lineage_fraction: float = 0.95
    min_id_fraction: float = 0.02  # with less of its reads in known IDs, a sink is matched by lineage

    # Sources that can't be told apart: the squared Hellinger distance between their centres.
    min_source_distance: float = 0.15
    min_source_distance_if_small: float = 0.07  # a few varied samples show no difference between anything
    min_distance_to_null_ratio: float = 1.6

    # Unknown.
    min_classified_unknown: float = 0.05  # a smaller Unknown is not said to resemble anything
    # Added to each biome's part of it in the fit, before that is weighed by the network.
    unknown_biome_floor: float = 0.02
    max_listed_taxa: int = 10  # of a sink's Unknown
    min_listed_proportion: float = 0.002  # of the sink

    # Pairs.
    max_unrelated_pairs: int = 39  # other pairs that a sink is also fitted to, for each kind of source
    proportional_fit_iterations: int = 20
    # Standard deviations of counting, beyond which a feature's reads are a stranger's.
    proportional_excess_sd: float = 0.5
    max_missing_fraction: float = 0.03  # the most of a copy that a sink may clearly lack
    min_proportional_features: int = 3  # the fewest that a sink must have just as much of as the copy gives
    max_shared_profiles: int = 64

    # Intervals.
    held_out_sample_count: int = 200  # folds are held out until there are this many
    max_fold_training_samples: int = 2000  # samples that the model of one fold is trained on
    calibration_mixtures: int = 240
    draw_count: int = 95  # a multiple of 19
    draw_correlation: float = 0.6  # a sink may be purer or more mixed than estimated, which moves all shares at once
    min_lineage_sd: float = 0.3  # the least spread for a sink that matches by lineage only
    min_reference_mediated_sd: float = 0.7  # and for one whose sources got all their reads by way of the reference
    absent_sd_ratio: float = 0.5  # the spread of a share estimated at 0, over that of a large one

    # Biome calls.
    confidence_threshold: float = 0.8  # the minimum probability of a called node
    min_matched_fraction: float = 0.5  # a sample with a smaller fraction of matched reads is flagged, and not called

    # Reference training.
    max_components: int = 8  # profiles for each biome
    min_studies_per_taxon: int = 8
    database_adjustment: float = 1  # scale of the logit adjustment for each biome's frequency in a taxonomy database
    mock_weight_fraction: float = 0.03  # training weight of simulated mock communities, relative to the corpus


DEFAULT_CONFIG = SourceConfig()
# The reference's corpus is larger and more varied than a user's sources.
REFERENCE_CONFIG = replace(
    DEFAULT_CONFIG,
    max_network_inputs=3000,
    hidden_units=256,
    steps_per_sqrt_sample=12,
    learning_rate=3e-3,
    weight_decay=1,
    input_dropout=0.8,
    source_balance=0,
)
