"""The action that simulates communities with known keystoneness."""

import biom
import pandas as pd
from q2_types.feature_table import FeatureTable, Frequency
from qiime2.plugin import Choices, Float, Plugin, Range, Str

from ...core.keystones.scoring.results import Keystoneness
from ...core.keystones.simulation_protocol import PAPER_PROTOCOL, SimulationProtocol
from ...types import keystones as types
from ..arguments import ARGUMENTS, Fraction, create_int_range, declare_outputs, declare_signature
from ..citations import DKI
from ..examples import create_example
from ..views import matrix_to_biom, use_compute_resources

_COUNTS_PER_UNIT_ABUNDANCE = 1e9  # FeatureTable[Frequency] holds integers


def simulate_communities(
    dynamics: str = PAPER_PROTOCOL.dynamics,
    taxa: int = PAPER_PROTOCOL.taxa,
    samples: int = PAPER_PROTOCOL.samples,
    richness: int | None = PAPER_PROTOCOL.richness,
    connectivity: float = PAPER_PROTOCOL.connectivity,
    strength: float = PAPER_PROTOCOL.strength,
    boost: float = PAPER_PROTOCOL.boost,
    planted_keystones: int = PAPER_PROTOCOL.planted_keystones,
    depth: int | None = PAPER_PROTOCOL.depth,
    genes: int = PAPER_PROTOCOL.genes,
    seed: int = PAPER_PROTOCOL.seed,
    device: str = "auto",
    threads: int = 0,
) -> (biom.Table, Keystoneness, Keystoneness, pd.DataFrame):  # type: ignore[syntax]
    """Simulate communities, with their true keystoneness and gene content."""
    from ...core.keystones import simulation

    protocol = SimulationProtocol(
        dynamics, taxa, samples, richness, connectivity, strength, boost, planted_keystones, depth, genes, seed
    )
    with use_compute_resources(device, threads) as torch_device:
        simulated = simulation.simulate_communities(protocol, torch_device)
    table = simulated.table
    values = table.values if depth else (table.values * _COUNTS_PER_UNIT_ABUNDANCE).ceil()
    return (
        matrix_to_biom(values, table.samples, table.features),
        simulated.structural,
        simulated.functional,
        simulated.gene_content,
    )


def register(plugin: Plugin) -> None:
    """Register this module's actions."""
    plugin.methods.register_function(
        **declare_signature(
            simulate_communities,
            dynamics=(
                Str % Choices("lotka-volterra", "consumer-resource"),
                "Pairwise interactions, or competition for resources with cross-feeding.",
            ),
            taxa=(create_int_range(3, 2000), "Taxa in the pool."),
            samples=(create_int_range(1, 20_000), "Communities to simulate."),
            richness=(create_int_range(2, 500), "Taxa added to each community. By default half the pool."),
            connectivity=(
                Fraction,
                "The chance that one taxon affects another (the paper's C), or how broad diets are.",
            ),
            strength=(Fraction, "Standard deviation of interactions (the paper's sigma)."),
            boost=(Float % Range(0, 3, inclusive_end=True), "Spread of their lognormal multipliers (the paper's eta)."),
            planted_keystones=(
                create_int_range(0, 100),
                "This many taxa, from the first on, are rare but have strong effects.",
            ),
            depth=(
                create_int_range(10, 10**9),
                "Reads to sequence each sample to. By default there is no sequencing noise.",
            ),
            genes=(create_int_range(2, 20_000), "Genes in the nested gene network."),
        ),
        **declare_outputs(
            table=(FeatureTable[Frequency], "Read counts, or without `depth` the abundances in billionths."),
            structural_truth=(types.Keystoneness[types.Structural], "True structural keystoneness."),
            functional_truth=(types.Keystoneness[types.Functional], "True functional keystoneness."),
            gene_content=ARGUMENTS["gene_content"],
        ),
        name="Simulate communities with known keystoneness",
        description=(
            "Runs random assemblages to a steady state, then really removes each taxon from each. The defaults are the "
            "DKI paper's protocol."
        ),
        citations=[DKI],
        examples=create_example("simulate_communities", taxa=20, samples=50, planted_keystones=1, depth=10000),
    )
