"""Artifacts saved by each released format version must load unchanged, and their models must still work.

Never regenerate these files. For a new version, run `python -m tests.types.test_saved_artifacts DIRECTORY`.
"""

import sys
from pathlib import Path

import pandas as pd
import pytest
import qiime2

from q2_keystone_mst.actions.examples import (
    create_artifact,
    create_cohort_metadata,
    get_simulation,
    get_source_study,
    get_tracking_results,
    run_action,
)
from q2_keystone_mst.core.sources.results.contributions import Contributions
from q2_keystone_mst.core.sources.simulation import simulate_contaminated_run
from tests.helpers import import_table

VERSION_DIRECTORIES = sorted((Path(__file__).parent / "saved").iterdir()) if __name__ != "__main__" else []
METHODS = ("cnode2", "steady-state", "mlp", "log-linear", "average")


def load_artifact(directory, name):
    return qiime2.Artifact.load(directory / f"{name}.qza")


def format_as_csv(artifact):
    return artifact.view(pd.DataFrame).to_csv(float_format="%.9g")


@pytest.mark.parametrize("directory", VERSION_DIRECTORIES, ids=lambda directory: directory.name)
def test_every_type_loads_unchanged(directory, plugin):
    artifacts = {path.stem: qiime2.Artifact.load(path) for path in directory.glob("*.qza")}
    for name, artifact in artifacts.items():
        artifact.validate()
        assert format_as_csv(artifact) == (directory / f"{name}.csv").read_text(), name
    if directory == VERSION_DIRECTORIES[-1]:
        assert set(plugin.artifact_classes) - {str(artifact.type) for artifact in artifacts.values()} == {
            "KeystoneMstPart"
        }


@pytest.mark.parametrize("directory", VERSION_DIRECTORIES, ids=lambda directory: directory.name)
def test_saved_models_reproduce_their_results(directory, run):
    for method in METHODS[: 3 if directory.name < "format-3" else None]:
        actual = run(
            "structural_keystoneness",
            assembly_model=load_artifact(directory, method),
            table=load_artifact(directory, "table"),
        )[0]
        pd.testing.assert_frame_equal(
            actual.view(pd.DataFrame), load_artifact(directory, f"{method}-scores").view(pd.DataFrame), atol=1e-4
        )
    tested = run("test_keystones", assembly_model=load_artifact(directory, "cnode2"), table=get_simulation().table)[0]
    assert tested.view(pd.DataFrame).loc["taxon01", ["rank", "supported"]].tolist() == [1, "yes"]
    run(
        "plot_keystones",
        keystoneness=load_artifact(directory, "cnode2-scores"),
        ranking=load_artifact(directory, "ranking"),
    )
    run("plot_comparison", comparison=load_artifact(directory, "comparison"))
    run("plot_assembly_model", assembly_model=load_artifact(directory, "mlp"))
    actual = run(
        "track_sources", source_model=load_artifact(directory, "source_model"), table=load_artifact(directory, "sinks")
    )[0].view(Contributions)
    expected = load_artifact(directory, "contributions").view(Contributions)
    # A format 1 model's references are unmixed by the current method, which only has to agree with the old one.
    proportion_tolerance, bound_tolerance = (0.05, 0.1) if directory.name == "format-1" else (1e-3, 3e-3)
    pd.testing.assert_frame_equal(actual.proportions, expected.proportions, atol=proportion_tolerance)
    pd.testing.assert_frame_equal(actual.upper[expected.upper.columns], expected.upper, atol=bound_tolerance)
    assert expected.summary.training.samples == actual.summary.training.samples
    run("plot_contributions", contributions=load_artifact(directory, "contributions"))


def save_fixtures(directory):
    table = import_table(get_simulation().table.view(pd.DataFrame)[:3])
    artifacts = {
        name: create_artifact(name)
        for name in ("gene_content", "comparison", "validation", "evaluation", "attribution", "source_model", "calls")
    }
    artifacts |= {
        "table": table,
        "sinks": get_source_study()["sinks"],
        "ontology": get_tracking_results().ontology,
        "contributions": get_tracking_results().contributions,
    }
    adjusted = {"table": get_simulation().table, "metadata": create_cohort_metadata(), "covariates": ["health"]}
    assemblages = import_table(get_simulation().table.view(pd.DataFrame) > 0, "PresenceAbsence")
    for method in METHODS:
        options = {"assemblages": assemblages} if method == "average" else {"method": method}
        artifacts[method] = run_action("fit_assembly_model", ensemble_size=2, **options, **adjusted)[0]
        artifacts[f"{method}-scores"] = run_action(
            "structural_keystoneness", assembly_model=artifacts[method], table=table
        )[0]
    genes = {"assembly_model": artifacts["cnode2"], "table": table, "gene_content": artifacts["gene_content"]}
    artifacts |= {
        "functional": run_action("functional_keystoneness", **genes)[0],
        "sensitivity": run_action("function_sensitivity", **genes)[0],
    }
    artifacts["cnode2-scores"] = run_action(
        "_add_functional", keystoneness=artifacts["cnode2-scores"], functional=artifacts["functional"]
    )[0]
    artifacts["ranking"] = run_action("rank_keystones", keystoneness=artifacts["cnode2-scores"])[0]
    artifacts["tested_ranking"] = run_action("test_keystones", assembly_model=artifacts["log-linear"], **adjusted)[0]
    other_cohort = import_table(get_simulation().table.view(pd.DataFrame)[10:])
    artifacts["replicated_ranking"] = run_action(
        "test_keystones", assembly_model=artifacts["log-linear"], table=other_cohort
    )[0]
    fitted = {"assembly_model": artifacts["log-linear"], "table": get_simulation().table}
    artifacts["interactions"] = run_action("infer_interactions", **fitted)[0]
    artifacts["pairs"] = run_action("pairwise_keystoneness", top=4, **fitted)[0]
    artifacts["intervals"] = run_action(
        "predict_intervals",
        assembly_model=artifacts["mlp"],
        table=table,
        training_table=fitted["table"],
        add=["taxon01"],
    )[0]
    artifacts["keystone_sources"] = run_action(
        "trace_keystones", keystoneness=create_artifact("study_keystoneness"), attribution=artifacts["attribution"]
    )[0]
    run_inputs = {"table": create_artifact("run"), "metadata": qiime2.Metadata(simulate_contaminated_run()[1])}
    artifacts["decontamination"] = run_action(
        "decontaminate", control_column="kind", control_values=["Blank"], **run_inputs
    ).record
    directory.mkdir(parents=True)
    for name, artifact in artifacts.items():
        # Reimported, so that the fixture doesn't contain its ancestors' provenance.
        reimported = qiime2.Artifact.import_data(artifact.type, artifact.view(artifact.format))
        reimported.save(str(directory / name))
        (directory / f"{name}.csv").write_text(format_as_csv(reimported))


if __name__ == "__main__":
    save_fixtures(Path(sys.argv[1]))
