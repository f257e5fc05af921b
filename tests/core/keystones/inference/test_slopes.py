import numpy as np
import pytest
from scipy import stats

from benchmarks.cohorts import build_frame, plant_keystone, simulate_lognormal
from q2_keystone_mst.core.keystones.communities import TaxonIndexer
from q2_keystone_mst.core.keystones.inference import slopes
from q2_keystone_mst.core.keystones.inference.direction import compute_direction_p_values
from q2_keystone_mst.core.keystones.inputs import build_communities
from q2_keystone_mst.core.keystones.models.log_linear.regression import Regression


def test_batched_slopes_and_direction_test_match_separate_regressions(monkeypatch):
    rng = np.random.default_rng(0)
    counts = plant_keystone(build_frame(simulate_lognormal(rng, 200, 10)), rng).frame
    communities = build_communities(counts.loc[:, (counts > 0).mean() > 0.3], None)
    regression = Regression.fit(TaxonIndexer(communities, communities.features), np.arange(200))
    rows = np.arange(0, 200, 2)
    sources = np.array([0, 5])
    directions = rng.normal(size=(2, len(communities.features)))
    monkeypatch.setattr(slopes, "_CHUNK_SIZE", 700)
    actual = slopes.fit_slopes(regression, rows, sources)
    p_values = compute_direction_p_values(regression, rows, sources, actual, directions)
    assert not regression.correlation.presence_coefficients.any()
    for index, source in enumerate(sources):
        scores = np.zeros(200)
        for target in np.delete(np.arange(len(communities.features)), source):
            samples = rows[regression.present[rows, target] > 0]
            presence = regression.residualized_presence[samples, source]
            presence = presence - presence.mean()
            response = regression.residuals[samples, target] + presence * regression.means[source, target]
            assert actual.estimates[index, target] == pytest.approx(
                stats.linregress(presence, response).slope, abs=1e-3
            )
            scores[samples] += presence * response * directions[index, target] / regression.noise_variances[target]
        assert actual.estimates[index, source] == 0
        assert p_values[index] == pytest.approx(stats.norm.sf(scores.sum() / np.linalg.norm(scores)), rel=1e-3)
