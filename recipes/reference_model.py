"""Train the bundled reference model, and rewrite the tables of its model card."""

import re
from pathlib import Path

from benchmarks import corpus, reference
from benchmarks.__main__ import format_markdown
from q2_keystone_mst.core.compute import use_compute_resources
from q2_keystone_mst.core.sources.config import DEFAULT_CONFIG
from q2_keystone_mst.core.sources.reference.training import train_reference

CARD_PATH = Path(__file__).parent.parent / "docs" / "reference-model.md"


def main() -> None:
    """Save the model in the package, and replace the first table under each heading of the card."""
    with use_compute_resources("cpu", 1):  # one thread makes the result reproducible
        train_reference(corpus.load_corpus()).save(DEFAULT_CONFIG.reference_directory)
        tables = {
            "Biomes": reference.measure_accuracy_by_biome(),
            "Data": corpus.load_index()[["samples", "studies", "licence", "credit"]],
        }
    text = CARD_PATH.read_text(encoding="utf-8")
    for heading, table in tables.items():
        match = re.search(rf"(?ms)^## {heading}$.*?^(\|[^\n]*(?:\n\|[^\n]*)*)", text)
        text = text[: match.start(1)] + format_markdown(table) + text[match.end(1) :]
    CARD_PATH.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
