from tests.core.keystones.conftest import cohort  # noqa: F401
