import numpy as np
import pandas as pd
import pytest

from q2_keystone_mst.core.stats.randomness import assign_folds


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("class_count", [None, 1, 3, 80])
@pytest.mark.parametrize("group_count", [1, 2, 5, 6, 30])
def test_folds_keep_groups_whole_and_ignore_row_order(group_count, class_count):
    rng = np.random.default_rng(group_count)
    groups = np.r_[np.arange(group_count), rng.integers(group_count, size=80 - group_count)].astype(str)
    strata = rng.integers(class_count, size=80) if class_count else None
    folds = assign_folds(groups, 5, np.random.default_rng(0), strata)
    assert (pd.Series(folds).groupby(groups).nunique() == 1).all()
    assert set(folds) == set(range(min(5, group_count)))
    order = rng.permutation(80)
    reordered = assign_folds(groups[order], 5, np.random.default_rng(0), strata[order] if class_count else None)
    np.testing.assert_array_equal(reordered, folds[order])


@pytest.mark.parametrize("class_sizes", [(3, 10, 22), (3, 40, 2003)])
def test_each_class_is_spread_evenly(class_sizes):
    strata = np.repeat(np.arange(3), class_sizes)
    folds = assign_folds(np.arange(len(strata)), 5, np.random.default_rng(0), strata)
    counts = pd.crosstab(folds, strata)
    assert (counts.max() - counts.min() <= 1).all()


@pytest.mark.parametrize("strata", [None, np.arange(40) % 2])
def test_seed_changes_the_partition(strata):
    first, second = (assign_folds(np.arange(40), 5, np.random.default_rng(seed), strata) for seed in range(2))
    assert len(set(zip(first, second))) > 5
