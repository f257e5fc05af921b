"""Under a memory cap, wide tables work and oversized ones raise before anything is allocated."""

import os
import subprocess
import sys

import pytest

PRELUDE = """
import resource
resource.setrlimit(resource.RLIMIT_DATA, (1500 * 2**20,) * 2)
import numpy as np, pandas as pd
from scipy import sparse
from q2_keystone_mst.core.keystones.communities import Communities
from q2_keystone_mst.core.keystones.models.fitting import fit_assembly_model
from q2_keystone_mst.core.keystones.scoring.scores import score_keystones
from q2_keystone_mst.core.sources.fitting import fit_source_model
from q2_keystone_mst.core.sources.ontology.tree import Ontology
from q2_keystone_mst.core.sources.sinks import match_sinks
from q2_keystone_mst.core.sources.tracking import track_sources
from q2_keystone_mst.core.data.tables import Table

def build_table(columns):
    rows = np.repeat(np.arange(len(columns)), columns.shape[1])
    values = sparse.csr_matrix((np.random.default_rng(0).lognormal(size=rows.size), (rows, columns.ravel())))
    return Table.build(values, range(values.shape[0]), range(values.shape[1]))
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap needs Linux")


def run_with_memory_limit(code):
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run([sys.executable, "-c", PRELUDE + code], capture_output=True, text=True, env=environment)


def test_both_analyses_accept_160_000_features():
    result = run_with_memory_limit("""
biomes = np.arange(1600) % 2
common = np.random.default_rng(0).integers(20, size=(1600, 10)) + 20 * biomes[:, None]
table = build_table(np.hstack([common, 40 + np.arange(160_000).reshape(1600, 100)]))
communities = Communities.from_table(table)
print(score_keystones(fit_assembly_model(communities, method="cnode2"), communities).scores["feature_id"].nunique())
model = fit_source_model(table, Ontology("ab"), pd.Series(np.array(["a", "b"])[biomes], map(str, range(1600))))
print(track_sources(match_sinks(model, table)).proportions.iloc[0, 1:].idxmax())""")
    assert result.stdout.split() == ["40", "root:a"], result.stderr


@pytest.mark.parametrize(
    ("code", "remedy"),
    [
        (
            "table = build_table(np.arange(5 * 10**6).reshape(-1, 100) % 5000)\n"
            "fit_assembly_model(Communities.from_table(table), max_taxa=5000)",
            "Set `max_taxa` to 4,000",
        ),
        (
            "sources = build_table(np.array([[0], [1]]))\n"
            "biomes = pd.Series({'0': '0', '1': '1'})\n"
            "model = fit_source_model(sources, Ontology(map(str, range(1999))), biomes)\n"
            "match_sinks(model, build_table(np.zeros((100_000, 1), int)))",
            "Track at most 50,000 samples",
        ),
    ],
)
def test_exceeding_a_limit_raises_with_the_remedy(code, remedy):
    last_line = run_with_memory_limit(code).stderr.splitlines()[-1]
    assert "InputError" in last_line and remedy in last_line
