"""Simulated communities whose keystoneness is known, because each removal is simulated too."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from torchdiffeq import odeint

from ..compute import CPU, get_chunk_size, normalize_, show_progress, split_range
from ..data.tables import Table
from ..errors import InputError
from ..stats.randomness import create_rng
from .communities import Communities
from .limits import MAX_SIMULATED_CELLS
from .scoring.dissimilarity import Dissimilarity, GeneDissimilarity
from .scoring.results import Keystoneness, ScoringSummary
from .scoring.scores import build_score_table
from .simulation_protocol import SimulationProtocol

_END_TIME = 100.0
_RESOURCE_COUNT = 20
_UNBOUNDED_MESSAGE = "Abundances grew without bound. Lower `strength` or `boost`, or try another `seed`."
GrowthRates = Callable[[Tensor], Tensor]  # from abundances (B, R, k) to per-capita growth rates
Dynamics = Callable[[Tensor, torch.dtype], GrowthRates]  # for a batch of samples with these taxon indices (B, k)


@dataclass(frozen=True)
class Simulation:
    """A simulated table with its true keystoneness."""

    table: Table
    structural: Keystoneness
    functional: Keystoneness
    gene_content: pd.DataFrame
    planted: list[str]


def simulate_communities(protocol: SimulationProtocol, device: torch.device = CPU) -> Simulation:
    """Follow Wang et al. 2024: integrate random assemblages to t = 100, and then each removal from that state."""
    richness = protocol.richness or max(2, protocol.taxa // 2)
    _check_protocol(protocol, richness)
    rng = create_rng(protocol.seed, "simulation")
    build_dynamics = build_lotka_volterra if protocol.dynamics == "lotka-volterra" else build_consumer_resource
    dynamics = build_dynamics(protocol, richness, rng, device)
    assemblages = np.sort(np.argsort(rng.random((protocol.samples, protocol.taxa)), axis=1)[:, :richness], axis=1)
    taxon_indices = torch.as_tensor(assemblages, device=device)
    initial = torch.as_tensor(rng.random(assemblages.shape), device=device)[:, None]
    chunks = split_range(protocol.samples, 2**24 // richness**2)
    final = torch.cat([_assemble(dynamics(taxon_indices[rows], torch.float64), initial[rows]) for rows in chunks])

    copy_numbers = simulate_gene_network(protocol.taxa, protocol.genes, create_rng(protocol.seed, "genes"))
    dissimilarities = {
        "structural": Dissimilarity("braycurtis"),
        "functional": GeneDissimilarity("braycurtis", sparse.csr_matrix(copy_numbers), device),
    }
    impacts = {kind: np.empty(assemblages.shape) for kind in dissimilarities}
    for rows in show_progress(split_range(protocol.samples, get_chunk_size(device) // richness**2), "Removing taxa"):
        remaining = final[rows].float().clamp(min=1e-20) * (1 - torch.eye(richness, device=device))
        after = normalize_(_equilibrate(dynamics(taxon_indices[rows], torch.float32), remaining))
        null = normalize_(remaining)
        for kind, dissimilarity in dissimilarities.items():
            impacts[kind][rows] = dissimilarity.bind_features(assemblages[rows])(after, null).clamp(max=1).cpu().numpy()

    sample_ids = _generate_ids("sample", protocol.samples)
    taxon_ids = _generate_ids("taxon", protocol.taxa)
    values = np.zeros((protocol.samples, protocol.taxa))
    np.put_along_axis(values, assemblages, final[:, 0].cpu().numpy(), axis=1)
    truth = Communities.from_table(Table.build(values, sample_ids, taxon_ids))
    if protocol.depth is not None:
        probabilities = values / values.sum(axis=1, keepdims=True)
        values = create_rng(protocol.seed, "reads").multinomial(protocol.depth, probabilities).astype(float)
    planted = taxon_ids[: protocol.planted_keystones]
    structural, functional = (
        Keystoneness(build_score_table(truth, array.ravel(), array.ravel() >= 0), ScoringSummary(kind, planted=planted))
        for kind, array in impacts.items()
    )
    gene_ids = _generate_ids("gene", protocol.genes)
    gene_content = pd.DataFrame(copy_numbers.astype(float), pd.Index(taxon_ids, name="feature-id"), gene_ids)
    return Simulation(Table.build(values, sample_ids, taxon_ids), structural, functional, gene_content, planted)


def _check_protocol(protocol: SimulationProtocol, richness: int) -> None:
    if max(richness, protocol.planted_keystones) > protocol.taxa:
        raise InputError(
            f"`richness` and `planted_keystones` can't exceed the {protocol.taxa} taxa. Lower them or raise `taxa`."
        )
    if protocol.samples * richness**2 > MAX_SIMULATED_CELLS:
        raise InputError(
            f"{protocol.samples:,} samples of {richness:,} taxa are too many to simulate: samples times richness "
            f"squared may be {MAX_SIMULATED_CELLS:,} at most. Lower `samples` or `richness`."
        )
    if protocol.planted_keystones and protocol.dynamics != "lotka-volterra":
        raise InputError("Keystones can be planted only with dynamics 'lotka-volterra'. Set `planted_keystones` to 0.")


def _generate_ids(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{index + 1:0{len(str(count))}}" for index in range(count)]


def _assemble(compute_rates: GrowthRates, initial: Tensor) -> Tensor:
    """Integrate from far off equilibrium by dopri5, in logs so that abundances stay positive."""
    options = {"norm": lambda error: error.abs().max(), "max_num_steps": 2000}
    times = initial.new_tensor([0, _END_TIME])
    try:
        logs = odeint(lambda _, y: compute_rates(y.exp()), initial.log(), times, rtol=1e-7, atol=1e-7, options=options)
    except AssertionError as error:  # which torchdiffeq raises when it fails to converge
        raise InputError(_UNBOUNDED_MESSAGE) from error
    return logs[-1].clamp(min=-200).exp()


def _equilibrate(compute_rates: GrowthRates, initial: Tensor) -> Tensor:
    """Integrate after a removal by RK4. Near equilibrium the step need only be stable, which abundance determines."""

    def compute_derivative(_: Tensor, log2_change: Tensor) -> Tensor:
        return compute_rates(initial * log2_change.clamp(-40, 80).exp2_()).mul_(1 / np.log(2))

    step_size = _END_TIME / np.ceil(_END_TIME * np.clip(float(initial.max()) * 0.75, 1, 20))
    times = initial.new_tensor([0, _END_TIME])
    path = odeint(compute_derivative, torch.zeros_like(initial), times, method="rk4", options={"step_size": step_size})
    final = initial * path[-1].clamp(-40, 80).exp2()
    if not final.max() < 1e3:
        raise InputError(_UNBOUNDED_MESSAGE)
    return final


def build_lotka_volterra(
    protocol: SimulationProtocol, richness: int, rng: np.random.Generator, device: torch.device
) -> Dynamics:
    """Draw generalized Lotka-Volterra dynamics for samples of `richness` taxa."""
    planted_count = protocol.planted_keystones
    other_count = protocol.taxa - planted_count
    shape = (protocol.taxa, protocol.taxa)  # sources by targets
    effects = rng.normal(0, protocol.strength, shape) * (rng.random(shape) < protocol.connectivity)
    effects *= rng.lognormal(0, protocol.boost, shape)
    intrinsic_rates = rng.random(protocol.taxa)
    # A planted keystone settles near 1% or half the mean abundance, and affects a third of the other taxa.
    intrinsic_rates[:planted_count] = min(0.25, richness / 200)
    effects[:, :planted_count] = 0
    is_target = rng.random((planted_count, other_count)).argsort(axis=1) < other_count / 3
    relative_effects = is_target * rng.uniform(-0.6, 0.9, is_target.shape)
    effects[:planted_count, planted_count:] = relative_effects * intrinsic_rates[planted_count:] / intrinsic_rates[0]
    np.fill_diagonal(effects, -1)
    all_effects = torch.as_tensor(effects, device=device)
    all_rates = torch.as_tensor(intrinsic_rates, device=device)

    def bind_taxa(indices: Tensor, dtype: torch.dtype) -> GrowthRates:
        rates = all_rates[indices][:, None].to(dtype)
        matrices = all_effects[indices[:, :, None], indices[:, None]].to(dtype)
        return lambda abundance: torch.baddbmm(rates, abundance, matrices)

    return bind_taxa


def build_consumer_resource(
    protocol: SimulationProtocol, richness: int, rng: np.random.Generator, device: torch.device
) -> Dynamics:
    """Draw dynamics in which taxa consume supplied resources, and secrete half as by-products that others consume.

    Resources turn over much faster than taxa, so each stands at supply / (1 + demand).
    """
    taxon_count = protocol.taxa

    def draw_uptake_rates() -> np.ndarray:
        is_consumed = rng.random((taxon_count, _RESOURCE_COUNT)) < 0.02 + 0.3 * protocol.connectivity
        is_consumed[np.arange(taxon_count), rng.integers(_RESOURCE_COUNT, size=taxon_count)] = True
        preferences = is_consumed * rng.lognormal(0, 0.7, is_consumed.shape)
        return preferences / preferences.sum(axis=1, keepdims=True) * rng.uniform(0.5, 1.5, (taxon_count, 1))

    traits = draw_uptake_rates(), draw_uptake_rates(), 0.5 * rng.dirichlet(np.full(_RESOURCE_COUNT, 0.05), taxon_count)
    inflow = torch.as_tensor(rng.uniform(0.5, 2, _RESOURCE_COUNT) * max(1, richness / 50), device=device)

    def bind_taxa(indices: Tensor, dtype: torch.dtype) -> GrowthRates:
        uptake, by_product_uptake, secretion = (
            torch.as_tensor(trait, dtype=dtype, device=device)[indices] for trait in traits
        )

        def compute_rates(abundance: Tensor) -> Tensor:
            intake = (inflow.to(dtype) / (1 + abundance @ uptake)) @ uptake.mT
            by_products = ((abundance * intake) @ secretion) / (0.2 + abundance @ by_product_uptake)
            return 0.5 * intake + by_products @ by_product_uptake.mT - 0.05 - abundance

        return compute_rates

    return bind_taxa


def simulate_gene_network(taxon_count: int, gene_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return a binary matrix (taxon_count, gene_count) that is about 24% filled, and nested with NODF near 0.31."""
    probabilities = 0.24 * rng.uniform(0.55, 1.45, (taxon_count, 1)) * rng.uniform(0.3, 1.7, gene_count)
    network = rng.random((taxon_count, gene_count)) < probabilities
    network[np.arange(taxon_count), probabilities.argmax(axis=1)] |= ~network.any(axis=1)
    return network.astype(np.float32)
