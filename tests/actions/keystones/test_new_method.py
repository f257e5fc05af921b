"""One entry in METHODS is all that a new network needs, from the command's choices to the report."""

import subprocess
import sys

CODE = """
import pathlib, sys
from q2_keystone_mst.core.keystones.models import registry

source = pathlib.Path(registry.__file__).read_text()
entry = 'MethodInfo("new", "Novel", "a novel rule", {"interactions": ("taxa", "taxa")}, "cnode:Cnode"),'
exec(source.replace("_NETWORKS = (", "_NETWORKS = (" + entry), vars(registry))

from q2_keystone_mst.actions.examples import create_artifact, run_action

results = run_action("identify_keystones", table=create_artifact("table"), method="new", ensemble_size=2)
results.visualization.export_data(sys.argv[1] + "/ranking")
run_action("plot_assembly_model", assembly_model=results.assembly_model)[0].export_data(sys.argv[1] + "/model")
"""


def test_a_new_method_needs_one_entry(tmp_path):
    subprocess.run([sys.executable, "-c", CODE, tmp_path], check=True)
    assert "a novel rule" in (tmp_path / "ranking/methods.txt").read_text()
    assert "Method: Novel" in (tmp_path / "model/index.html").read_text()
