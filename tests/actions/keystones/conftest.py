import pytest

from tests.helpers import build_metadata_column


@pytest.fixture(scope="session")
def habitat_inputs(run, cohort):
    """A model with two habitats, and its training table."""
    habitats = build_metadata_column(["=a", "b"] * 60, cohort.counts.index)
    (model,) = run("fit_assembly_model", table=cohort.table, habitats=habitats, method="mlp")
    return {"assembly_model": model, "table": cohort.table}
