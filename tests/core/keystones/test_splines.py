import numpy as np
import pandas as pd

from q2_keystone_mst.core.keystones.covariates import build_design_matrix, compute_residuals
from q2_keystone_mst.core.keystones.splines import build_adjustment_matrix


def test_quadratic_effect_gets_no_spline_and_irregular_effect_is_fitted_as_categorical():
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame({"run": np.arange(240) % 12 + 1.0})
    noise = rng.normal(size=(240, 30))
    smooth = noise + (covariates.to_numpy() - 4) ** 2 / 10
    np.testing.assert_array_equal(build_adjustment_matrix(covariates, smooth), build_design_matrix(covariates))
    irregular = noise + covariates.isin([2, 5, 6, 11]).to_numpy()
    expected = irregular - pd.DataFrame(irregular).groupby(covariates["run"]).transform("mean")
    np.testing.assert_allclose(
        compute_residuals(irregular, build_adjustment_matrix(covariates, irregular)), expected, atol=1e-4
    )
