"""The parameters of a simulation. Free of torch, so that the action can take its defaults from here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SimulationProtocol:
    """The defaults are those of Wang et al. 2024. The help of `simulate-communities` explains each."""

    dynamics: str = "lotka-volterra"
    taxa: int = 100
    samples: int = 500
    richness: int | None = None
    connectivity: float = 0.5
    strength: float = 0.01
    boost: float = 1.0
    planted_keystones: int = 0
    depth: int | None = None
    genes: int = 500
    seed: int = 0


PAPER_PROTOCOL = SimulationProtocol()
