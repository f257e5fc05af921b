import numpy as np
import pandas as pd

from tests.helpers import import_table


def test_measured_removals_through_the_pipeline(run):
    inoculum = pd.DataFrame((np.arange(1, 32)[:, None] >> np.arange(5)) & 1).rename(index=str, columns=str)
    abundances = inoculum * np.where(inoculum["0"], 0.3, 1)[:, None] ** (np.arange(5) % 2)
    result = run(
        "validate_keystones",
        table=import_table(abundances),
        assemblages=import_table(inoculum, "PresenceAbsence"),
        method="mlp",
        folds=3,
    )
    assert len(result.validation.view(pd.DataFrame)) == 10 * 3 + 5 * 4 + 5
