from types import SimpleNamespace

import pytest

from q2_keystone_mst.core.compute import use_compute_resources
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.keystones.communities import Communities
from q2_keystone_mst.core.keystones.config import TRAINING
from q2_keystone_mst.core.keystones.models.fitting import fit_assembly_model
from q2_keystone_mst.core.keystones.simulation import simulate_communities
from q2_keystone_mst.core.keystones.simulation_protocol import SimulationProtocol
from q2_keystone_mst.core.sources.fitting import fit_source_model
from q2_keystone_mst.core.sources.ontology.tree import Ontology
from q2_keystone_mst.core.sources.simulation import BIOMES, simulate_study


@pytest.fixture(scope="session", autouse=True)
def default_threads():
    """Give direct calls to the core the threads that an action has by default."""
    with use_compute_resources("cpu"):
        yield


@pytest.fixture(scope="session")
def simulation():
    return simulate_communities(
        SimulationProtocol(taxa=16, samples=120, richness=9, strength=0.08, boost=0.3, genes=40, seed=1)
    )


@pytest.fixture(scope="session")
def communities(simulation):
    return Communities.from_table(simulation.table)


@pytest.fixture(scope="session")
def models(communities):
    return {method: fit_assembly_model(communities, method=method) for method in ("cnode2", "steady-state", "mlp")}


@pytest.fixture(scope="session")
def study():
    counts, metadata, taxonomy, truth = simulate_study(sink_count=12)
    sources, sinks = (counts[metadata["role"] == role] for role in ("source", "sink"))
    return SimpleNamespace(
        counts=counts, metadata=metadata, taxonomy=taxonomy, truth=truth, sources=sources, sinks=sinks,
        biomes=metadata["biome"].dropna(), ontology=Ontology(BIOMES),
    )  # fmt: skip


@pytest.fixture(scope="session")
def source_model(study):
    return fit_source_model(Table.from_frame(study.sources), study.ontology, study.biomes, study.taxonomy)


@pytest.fixture(scope="session")
def plugin():
    from qiime2.sdk import PluginManager

    return PluginManager().plugins["keystone-mst"]


@pytest.fixture(scope="session")
def run(plugin):
    """Call an action by name."""
    return lambda action, **arguments: plugin.actions[action](**arguments)


@pytest.fixture
def short_perceptron_training(monkeypatch):
    """Save most of a log-linear fit's time. Its scores and tests don't use the MLP."""
    monkeypatch.setitem(vars(TRAINING), "mlp_step_count", 20)
