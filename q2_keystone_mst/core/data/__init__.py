"""Feature tables, lineages, compositions, and the conversion and validation of estimator inputs."""
