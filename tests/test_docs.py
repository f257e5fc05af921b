"""The tutorials' commands and the API page's examples run as they are printed."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# Starting `qiime` takes longer than most commands. So bash prints each command, and waits while this process runs it.
QIIME_FUNCTION = """
exec 3>&1 4<&0 1>&2
qiime() { printf '%q ' "$PWD" "$@" >&3; echo >&3; read -r <&4; }
"""


def read_code_blocks(page, language):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    return "\n".join(blocks)


@pytest.mark.parametrize(
    ("page", "output_name"),
    [("keystones.md", "to-grow.tsv"), ("sources.md", "replay.sh"), ("decontamination.md", "record/features.tsv")],
)
def test_tutorial_commands_run(page, output_name, tmp_path, monkeypatch):
    from q2cli.__main__ import qiime

    command = ["bash", "-euc", QIIME_FUNCTION + read_code_blocks(page, "bash")]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as shell:
        for line in shell.stdout:
            directory, *arguments = shlex.split(line)
            monkeypatch.chdir(directory)
            with pytest.raises(SystemExit) as exit_info:
                qiime.main(arguments)
            assert exit_info.value.code == 0, f"qiime {shlex.join(arguments)}"
            print(file=shell.stdin, flush=True)
    assert shell.returncode == 0
    assert len((tmp_path / output_name).read_text().splitlines()) > 5


def test_the_qiime_executable_runs_an_action(tmp_path):
    arguments = ["simulate-communities", "--p-taxa", "4", "--p-samples", "3", "--output-dir", tmp_path / "results"]
    subprocess.run(["qiime", "keystone-mst", *arguments], check=True)
    assert (tmp_path / "results" / "table.qza").exists()


def test_api_examples_run_without_qiime(tmp_path):
    # A module that is None in sys.modules raises ImportError. The examples assert their own results.
    block_qiime = "import sys; sys.modules.update(dict.fromkeys(['qiime2', 'rachis', 'q2_types', 'q2cli']))\n"
    subprocess.run([sys.executable, "-c", block_qiime + read_code_blocks("api.md", "python")], cwd=tmp_path, check=True)
    assert (tmp_path / "assembly-model" / "model.json").exists()


def test_links_between_pages_resolve():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [page.parent / target for page in pages for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert not [link for link in links if not link.exists()]


def test_conda_command_is_suggested_when_qiime_cannot_be_built(tmp_path):
    shutil.copytree(ROOT / "recipes", tmp_path / "recipes")
    environment = {**os.environ, "QIIME_ROUTE": "2024.5", "PYTHON": "false"}
    result = subprocess.run([tmp_path / "recipes/with-qiime", "true"], env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert (ROOT / re.search(r"conda env create .* (\S+\.yml)", result.stderr)[1]).exists()
