"""Train the decontamination network that ships in the package."""

from benchmarks.contamination_training import load_training_studies
from q2_keystone_mst.core.compute import use_compute_resources
from q2_keystone_mst.core.sources.decontamination.posterior import save_network
from q2_keystone_mst.core.sources.decontamination.training import train_network

STEP_COUNT = 17_000


def main() -> None:
    """Train on one thread, while another process simulates the batches."""
    with use_compute_resources("cpu", 1):
        save_network(train_network(load_training_studies(), STEP_COUNT, worker_count=1))


if __name__ == "__main__":
    main()
