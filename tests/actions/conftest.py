from types import SimpleNamespace

import pandas as pd
import pytest

from q2_keystone_mst.core.sources.simulation import BIOMES
from tests.helpers import FAST_PARAMETERS, apply_edge_case_ids, build_metadata, import_artifact, import_table


@pytest.fixture(scope="session")
def cohort(simulation):
    """The simulated cohort with edge-case IDs, as DataFrames and as artifacts."""
    counts = apply_edge_case_ids(simulation.table.to_frame())
    copy_numbers = simulation.gene_content.set_axis(counts.columns)
    return SimpleNamespace(
        counts=counts,
        copy_numbers=copy_numbers,
        table=import_table(counts),
        gene_content=import_artifact("GeneContent", copy_numbers),
    )


@pytest.fixture(scope="session")
def keystone_results(run, cohort):
    return run("identify_keystones", table=cohort.table, gene_content=cohort.gene_content, **FAST_PARAMETERS)


@pytest.fixture(scope="session")
def tracking_inputs(study):
    """A table with edge-case IDs, and a SourceTracker mapping file with edge-case biome names."""
    counts = apply_edge_case_ids(study.counts)
    biome_names = dict(zip(BIOMES, ["1", "01", "Unknown", "=a, b", 'Ünï "x"']))
    roles = study.metadata["role"].str.title()
    mapping = pd.DataFrame({"SourceSink": roles, "Env": study.metadata["biome"].map(biome_names).fillna("Desk")})
    return {"table": import_table(counts), "metadata": build_metadata(mapping.set_axis(counts.index))}


@pytest.fixture(scope="session")
def tracking_results(run, tracking_inputs):
    return run("identify_sources", **tracking_inputs)
