"""Run both main pipelines through the `qiime` command on simulated data, and print the estimates with the truth."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import qiime2

from q2_keystone_mst.core.sources.simulation import simulate_study

OUTPUT_DIRECTORY = Path(sys.argv[1]).resolve()


def run_action(command: str, outputs: list[str], report: str = "") -> None:
    """Run the action and options in `command`. Save each output under its name, and the visualization as `report`."""
    arguments = ["qiime", "keystone-mst", *command.split()]
    for name in outputs:
        arguments += [f"--o-{name}", name]
    if report:
        arguments += ["--o-visualization", report]
    print("$", *arguments, flush=True)
    subprocess.run(arguments, cwd=OUTPUT_DIRECTORY, check=True, stdout=subprocess.DEVNULL)


def load_frame(name: str) -> pd.DataFrame:
    """Load the output artifact `name` as a DataFrame."""
    return qiime2.Artifact.load(OUTPUT_DIRECTORY / f"{name}.qza").view(pd.DataFrame)


OUTPUT_DIRECTORY.mkdir(exist_ok=True)
run_action(
    "simulate-communities --p-taxa 40 --p-samples 200 --p-planted-keystones 1 --p-depth 10000",
    ["table", "structural-truth", "functional-truth", "gene-content"],
)
run_action("identify-keystones --i-table table.qza", ["assembly-model", "keystoneness", "ranking"], report="keystones")
ranking = load_frame("ranking")[["median", "lower", "upper", "supported"]].rename(columns={"median": "estimate"})
ranking.insert(0, "truth", load_frame("structural-truth").groupby("feature_id")["keystoneness"].median())
print(f"\nMedian keystoneness of the top taxa (taxon01 was planted):\n{ranking.head().round(4)}\n")

counts, metadata, taxonomy, truth = simulate_study()
qiime2.Artifact.import_data("FeatureTable[Frequency]", counts).save(str(OUTPUT_DIRECTORY / "study"))
qiime2.Artifact.import_data("FeatureData[Taxonomy]", taxonomy).save(str(OUTPUT_DIRECTORY / "taxonomy"))
metadata.to_csv(OUTPUT_DIRECTORY / "metadata.tsv", sep="\t")
run_action(
    "identify-sources --i-table study.qza --i-taxonomy taxonomy.qza --m-metadata-file metadata.tsv",
    ["ontology", "source-model", "contributions"],
    report="sources",
)
estimates = load_frame("contributions")[truth.columns]
proportions = pd.DataFrame({"truth": truth[:2].stack(), "estimate": estimates[:2].stack()})
print(f"\nSource shares of the first two sinks:\n{proportions.round(3)}\n")
print("Reports, for `qiime tools view`:")
for report in ("keystones", "sources"):
    print(f"  {OUTPUT_DIRECTORY / report}.qzv")
