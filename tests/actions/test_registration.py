"""What front ends rely on, checked through qiime2.sdk as they use it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import qiime2
from qiime2.sdk import PluginManager, type_from_ast
from qiime2.sdk.usage import ExecutionUsage

import q2_keystone_mst
from recipes.action_reference import render_action_reference

ACTIONS = PluginManager().plugins["keystone-mst"].actions
PUBLIC_ACTIONS = [name for name in ACTIONS if not name.startswith("_")]
# Their values are IDs, column names or labels from the data.
FREE_TEXT_PARAMETERS = {
    *("add", "remove", "features", "subtract", "left_out", "reference", "source_roles", "sink_roles"),
    *("columns", "covariates", "biome_column", "role_column", "pair_column", "time_column"),
    *("control_column", "control_values", "batch_column", "concentration_column", "well_column"),
}
PACKAGE = Path(q2_keystone_mst.__file__).parent


@pytest.mark.parametrize("name", ACTIONS)
def test_a_form_can_be_built(name):
    action = ACTIONS[name]
    assert action.name and action.description
    assert {citation.fields["doi"] for citation in action.citations} & {
        "10.1038/s41559-023-02250-2",
        "10.1186/s13073-022-01047-5",
        "10.1186/s40168-018-0605-2",
    }
    signature = action.signature
    for key, spec in (*signature.inputs.items(), *signature.parameters.items(), *signature.outputs.items()):
        type_ast = json.loads(json.dumps(spec.qiime_type.to_ast()))
        # Type variables are unique.
        assert "variable" in str(type_ast) or type_from_ast(type_ast) == spec.qiime_type
        assert spec.has_description() or action.type == "visualizer" and key == "visualization"
    if name.startswith("_"):  # or a finished task is run again on resuming
        assert list(signature.signature_order) == [*signature.inputs, *signature.parameters]
    for key, spec in signature.parameters.items():
        is_constrained = re.search("Range|Choices|Bool|Metadata|Threads", str(spec.qiime_type))
        assert is_constrained or key in FREE_TEXT_PARAMETERS, key


@pytest.mark.parametrize("name", PUBLIC_ACTIONS)
def test_the_usage_example_runs_and_its_provenance_replays(name, tmp_path):
    from qiime2.core.archive.provenance_lib import ProvDAG, replay_citations, replay_provenance
    from qiime2.core.archive.provenance_lib.usage_drivers import ReplayPythonUsage

    (example,) = ACTIONS[name].examples.values()
    results = example(ExecutionUsage())
    assert len(results) == len(ACTIONS[name].signature.outputs)
    saved_path = results[-1].execute().save(str(tmp_path / "result"))
    replay_provenance(ReplayPythonUsage, saved_path, str(tmp_path / "replay.py"), dump_recorded_metadata=False)
    script = (tmp_path / "replay.py").read_text()
    assert f"{name}(" in script and ("seed=0" in script or "seed" not in ACTIONS[name].signature.parameters)
    replay_citations(ProvDAG(saved_path), str(tmp_path / "citations.bib"))
    assert ACTIONS[name].citations[0].fields["doi"] in (tmp_path / "citations.bib").read_text()


def test_each_kind_of_action_can_be_called_asynchronously():
    # QIIME 2 forks for these calls, so they run in a new process that has done no work, as a front end's has.
    code = """if True:
        import sys
        from qiime2.sdk import PluginManager
        from qiime2.sdk.usage import ExecutionUsage
        for name in sys.argv[1:]:
            (example,) = PluginManager().plugins["keystone-mst"].actions[name].examples.values()
            print(example(ExecutionUsage(asynchronous=True))[-1].execute().type)"""
    names = ["fit_assembly_model", "plot_ontology", "identify_biomes"]
    process = subprocess.run(
        [sys.executable, "-c", code, *names], check=True, capture_output=True, text=True, timeout=600
    )
    assert process.stdout.split() == ["AssemblyModel", "Visualization", "Visualization"]


@pytest.mark.skipif(qiime2.__name__ != "qiime2", reason="frameworks print types a little differently")
def test_the_action_reference_is_current():
    assert (PACKAGE.parent / "docs" / "actions.md").read_text() == render_action_reference(), "run `make docs`"
