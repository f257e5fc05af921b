"""A significance test of held-out accuracy against chance."""

from collections.abc import Collection
from dataclasses import dataclass

from scipy.stats import binom

# Not 0.05, because cross-validated predictions are correlated, which makes the binomial test liberal.
_ALPHA = 0.01


@dataclass(frozen=True)
class ChanceTest:
    """One-sided binomial test of an accuracy against the no-information rate."""

    accuracy: float
    sample_count: int
    chance: float  # the accuracy of always predicting the largest class

    @classmethod
    def from_class_sizes(cls, accuracy: float, sample_count: int, class_sizes: Collection[int]) -> "ChanceTest":
        """Test `accuracy` on `sample_count` samples, whose classes are in proportion to `class_sizes`."""
        return cls(accuracy, sample_count, max(class_sizes) / sum(class_sizes))

    @property
    def p_value(self) -> float:
        """The probability of at least this accuracy at the rate `chance`."""
        return float(binom.sf(round(self.accuracy * self.sample_count) - 1, self.sample_count, self.chance))

    @property
    def is_above_chance(self) -> bool:
        """Whether the test is significant."""
        return self.p_value <= _ALPHA

    @property
    def is_at_chance(self) -> bool:
        """Whether the test is not significant, although a perfect accuracy on as many samples would be."""
        return not self.is_above_chance and self.chance**self.sample_count <= _ALPHA
