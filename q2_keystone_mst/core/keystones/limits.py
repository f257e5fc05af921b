"""The size limits of a keystone analysis."""

MIN_SAMPLE_COUNT = 8
DEFAULT_MAX_TAXA = 1500
MAX_MODELED_TAXA = 5000
MAX_PAIRED_TAXA = 100
MAX_TRAINING_CELLS = 200_000_000  # samples times modeled taxa, which training holds as dense arrays
MAX_SIMULATED_CELLS = 500_000_000  # samples times squared richness
