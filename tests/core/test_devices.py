"""A GPU against the CPU. `make test-gpu` runs these on a host with no QIIME 2."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.cohorts import simulate_gut_cohort
from benchmarks.random_models import create_random_scorings
from q2_keystone_mst import KeystoneEstimator
from q2_keystone_mst.core.compute import CPU, use_compute_resources
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.keystones.models.fit_record import RESOLUTION
from q2_keystone_mst.core.keystones.models.fitting import fit_assembly_model
from q2_keystone_mst.core.keystones.scoring.scores import Scoring, score_keystones
from q2_keystone_mst.core.keystones.simulation import simulate_communities
from q2_keystone_mst.core.keystones.simulation_protocol import SimulationProtocol
from q2_keystone_mst.core.sources.fitting import fit_source_model
from q2_keystone_mst.core.sources.paired_tracking import track_pairs
from q2_keystone_mst.core.sources.sinks import match_sinks
from q2_keystone_mst.core.sources.tracking import track_shard, track_sources
from tests.helpers import assert_input_error

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
CUDA = torch.device("cuda")


@pytest.mark.parametrize("method", ["cnode2", "steady-state", "mlp"])
def test_network_scores_and_held_out_errors_agree(models, communities, method):
    for scoring in (*create_random_scorings(communities).values(), Scoring("jensenshannon", "observed")):
        cpu, gpu = (score_keystones(models[method], communities, scoring, device=device) for device in (CPU, CUDA))
        np.testing.assert_allclose(gpu.scores["keystoneness"], cpu.scores["keystoneness"], atol=1e-5)
    gpu_fit = fit_assembly_model(communities, method=method, device=CUDA).habitats[""].fit
    assert gpu_fit.held_out_error == pytest.approx(models[method].habitats[""].fit.held_out_error, rel=0.2)


def test_log_linear_removals(communities):
    model = fit_assembly_model(communities, method="log-linear", ensemble_size=2, device=CUDA)
    cpu, gpu = (score_keystones(model, communities, device=device).scores for device in (CPU, CUDA))
    np.testing.assert_allclose(gpu["keystoneness"], cpu["keystoneness"], atol=1e-6)
    # Bounds are linear in square roots of members' scores, and rounding can move one from `RESOLUTION` to zero.
    np.testing.assert_allclose(np.sqrt(gpu["upper"]), np.sqrt(cpu["upper"]), atol=3 * np.sqrt(RESOLUTION))


def test_log_linear_fits_and_draws_agree():
    counts = simulate_gut_cohort(np.random.default_rng(0), 400, 300)
    cpu, gpu = (
        KeystoneEstimator("log-linear", device).fit(counts).rank_keystones(counts) for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(gpu.loc[cpu.index, ["median", "upper"]], cpu[["median", "upper"]], rtol=0.05, atol=1e-4)
    assert gpu["supported"].sort_index().equals(cpu["supported"].sort_index())


def test_source_proportions_agree(source_model, study):
    table = Table.from_frame(study.sinks)
    sinks = match_sinks(source_model, table)
    np.testing.assert_allclose(track_sources(sinks, CUDA).proportions, track_sources(sinks).proportions, atol=1e-3)
    model = fit_source_model(Table.from_frame(study.sources), study.ontology, study.biomes, study.taxonomy, device=CUDA)
    errors = track_sources(match_sinks(model, table)).proportions[study.truth.columns] - study.truth
    assert errors.abs().mean(axis=None) < 0.03


def test_scores_pairs_and_genes_agree_in_samples_of_varied_richness():
    rng = np.random.default_rng(0)
    counts = simulate_gut_cohort(rng, 300, 200)
    copy_numbers = pd.DataFrame(rng.poisson(0.4, (200, 500)), counts.columns)
    estimator = KeystoneEstimator("cnode2", "cuda", ensemble_size=0).fit(counts)

    def compute_results(device):
        estimator.set_params(device=device)
        return [
            estimator.compute_keystoneness(counts)["keystoneness"],
            estimator.compute_function_sensitivity(counts, copy_numbers)["sensitivity"].sort_index(),
            estimator.compute_pairwise_keystoneness(counts, top=6).set_index(["first", "second"])["joint"].sort_index(),
        ]

    for gpu, cpu in zip(compute_results("cuda"), compute_results("cpu")):
        np.testing.assert_allclose(gpu, cpu, rtol=1e-3, atol=1e-5)


def test_simulations_agree():
    cpu, gpu = (simulate_communities(SimulationProtocol(taxa=20, samples=30), device) for device in (CPU, CUDA))
    np.testing.assert_allclose(gpu.structural.scores["impact"], cpu.structural.scores["impact"], atol=1e-5)


def test_paired_proportions_agree(source_model, study):
    sources = Table.from_frame(study.sources)
    sinks = match_sinks(source_model, Table.from_frame(study.sinks))
    pairs = pd.Series(np.arange(len(study.counts)) % 4, study.counts.index, name="pair").astype(str)
    cpu, gpu = (track_pairs(sinks, sources, study.biomes, pairs, 0, device).proportions for device in (CPU, CUDA))
    np.testing.assert_allclose(gpu, cpu, atol=2e-3)


@pytest.mark.parametrize("method", ["cnode2", "steady-state", "mlp", "log-linear"])
def test_a_keystone_fit_is_reproducible_bit_for_bit(communities, method):
    models = [fit_assembly_model(communities, method=method, ensemble_size=2, device=CUDA) for _ in range(2)]
    assert models[0].habitats[""].diagnostics == models[1].habitats[""].diagnostics
    first, second = (score_keystones(model, communities, device=CUDA).scores for model in models)
    assert first.equals(second)


def test_a_source_fit_is_reproducible_bit_for_bit(study):
    arguments = Table.from_frame(study.sources), study.ontology, study.biomes, study.taxonomy
    models = [fit_source_model(*arguments, device=CUDA) for _ in range(2)]
    np.testing.assert_equal(models[0].network, models[1].network)
    first, second = (track_shard(match_sinks(model, Table.from_frame(study.sinks)), device=CUDA) for model in models)
    np.testing.assert_equal(first, second)


def test_running_out_of_memory_raises_with_the_remedy():
    with assert_input_error("out of memory", "'cpu'"), use_compute_resources("cuda") as device:
        torch.empty(2 * torch.cuda.mem_get_info()[1], dtype=torch.uint8, device=device)


def compute_sum(device_name):
    with use_compute_resources(device_name) as device:
        return device.type, torch.ones(2, device=device).sum().item()


def test_a_fork_after_cuda_has_started_uses_the_cpu_or_raises():
    assert compute_sum("auto") == ("cuda", 2)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        assert pool.submit(compute_sum, "auto").result() == ("cpu", 2)
        with assert_input_error("can't start in this process", "synchronously"):
            pool.submit(compute_sum, "cuda").result()
