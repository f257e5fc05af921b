"""Result artifacts with a truncated or missing file are rejected, with and without a manifest."""

import zipfile
from pathlib import Path

import pandas as pd
import pytest
import qiime2
from qiime2.plugin import ValidationError

from q2_keystone_mst.core.keystones.inference.ranking import Ranking
from q2_keystone_mst.core.keystones.scoring.results import Keystoneness
from q2_keystone_mst.core.sources.results.attribution import Attribution
from q2_keystone_mst.core.sources.results.contributions import Contributions
from q2_keystone_mst.core.sources.results.evaluation import Evaluation
from tests.helpers import import_artifact

SAVED_DIRECTORY = Path(__file__).parent / "saved"
VIEW_TYPES = {
    "contributions": Contributions,
    "cnode2-scores": Keystoneness,
    "tested_ranking": Ranking,
    "evaluation": Evaluation,
    "attribution": Attribution,
    **dict.fromkeys(
        ["calls", "comparison", "sensitivity", "validation", "keystone_sources", "pairs", "interactions"], pd.DataFrame
    ),
}


def load_saved_artifact(name, version=4):
    return qiime2.Artifact.load(SAVED_DIRECTORY / f"format-{version}" / f"{name}.qza")


def migrate_artifact(name):
    """Write a format 4 result in the current format."""
    saved = load_saved_artifact(name)
    return import_artifact(saved.type, saved.view(VIEW_TYPES[name]))


def drop_last_line(content):
    return b"".join(content.splitlines(keepends=True)[:-1])


@pytest.mark.parametrize("name", VIEW_TYPES)
def test_any_truncated_or_missing_file_is_rejected(name, tmp_path):
    result = migrate_artifact(name)
    result.export_data(tmp_path)
    directory_format = result.format(tmp_path, "r")
    paths = [path for path in tmp_path.iterdir() if path.name != "manifest.json"]
    assert paths
    for path in paths:
        content = path.read_bytes()
        for truncated in (drop_last_line(content), content[:-2]) if path.suffix == ".tsv" else ():
            path.write_bytes(truncated)
            with pytest.raises(ValidationError, match=f"{path.name} is (truncated|empty)"):
                directory_format.validate("min")
        path.unlink()
        with pytest.raises(ValidationError, match=f"Missing.*{path.name}"):
            directory_format.validate("min")
        path.write_bytes(content.replace(b"\n", b"\r\n"))
    import_artifact(result.type, str(tmp_path)).validate()


def test_every_directory_of_result_tables_declares_a_manifest(plugin):
    formats = {name: record.format for name, record in plugin.artifact_classes.items()}
    without_manifest = {name for name, directory_format in formats.items() if not hasattr(directory_format, "manifest")}
    assert without_manifest == {"AssemblyModel", "SourceModel", "KeystoneMstPart", "GeneContent", "BiomeOntology"}


@pytest.mark.parametrize(
    ("name", "file_name"), [("contributions", "contributions.tsv"), ("cnode2-scores", "keystoneness.tsv")]
)
def test_a_damaged_archive_cannot_be_viewed(name, file_name, tmp_path):
    intact_path = migrate_artifact(name).save(str(tmp_path / "intact"))
    damaged_path = tmp_path / "damaged.qza"
    with zipfile.ZipFile(intact_path) as intact, zipfile.ZipFile(damaged_path, "w") as damaged:
        for member in intact.namelist():
            content = intact.read(member)
            # With a new UUID, QIIME 2 does not substitute the intact copy in its cache.
            uuid = member[:36]
            new_uuid = "00000000" + member[8:36]
            content = drop_last_line(content) if member.endswith(file_name) else content
            damaged.writestr(member.replace(uuid, new_uuid), content.replace(uuid.encode(), new_uuid.encode()))
    with pytest.raises(ValidationError, match=f"{file_name} is truncated"):
        qiime2.Artifact.load(damaged_path).view(pd.DataFrame)


@pytest.mark.parametrize(
    ("version", "name", "file_name"),
    [
        *((version, "contributions", "contributions.tsv") for version in (1, 4)),
        *((version, "cnode2-scores", "keystoneness.tsv") for version in (1, 4)),
        (4, "contributions", "upper.tsv"),
        (4, "cnode2-scores", "samples.tsv"),
        (4, "cnode2-scores", "member-medians.tsv"),
        (4, "interactions", "interactions.tsv"),
        (4, "intervals", "samples.tsv"),
        (4, "evaluation", "layers.tsv"),
        (4, "evaluation", "confusion.tsv"),
    ],
)
def test_earlier_formats_are_checked_across_files(version, name, file_name, tmp_path):
    saved = load_saved_artifact(name, version)
    saved.export_data(tmp_path)
    content = (tmp_path / file_name).read_bytes()
    for truncated in (drop_last_line(content), content[:-2]):
        (tmp_path / file_name).write_bytes(truncated)
        with pytest.raises(ValidationError, match=f"{file_name} is truncated"):
            saved.format(tmp_path, "r").validate("min")


def test_lower_bounds_require_upper_bounds(tmp_path):
    saved = load_saved_artifact("contributions")
    saved.export_data(tmp_path)
    (tmp_path / "upper.tsv").unlink()
    with pytest.raises(ValidationError, match="Missing files: 'upper.tsv'"):
        import_artifact(saved.type, str(tmp_path))


def test_a_user_created_table_needs_no_manifest_or_final_line_break(tmp_path):
    path = tmp_path / "contributions.tsv"
    semantic_type = "SampleData[SourceContributions]"
    path.write_text("sample-id\troot:A\troot:B\ns1\t0.25\t0.5")
    assert import_artifact(semantic_type, str(tmp_path)).view(pd.DataFrame).loc["s1"].tolist() == [0.25, 0.5]
    path.write_text("sample-id\troot:A\troot:B\ns1\t0.2")
    with pytest.raises(ValidationError, match="contributions.tsv is truncated"):
        import_artifact(semantic_type, str(tmp_path))


def test_an_edited_export_is_imported_after_deleting_the_manifest(tmp_path):
    calls = migrate_artifact("calls")
    calls.export_data(tmp_path)
    path = tmp_path / "calls.tsv"
    path.write_bytes(drop_last_line(path.read_bytes()))
    with pytest.raises(ValidationError, match="delete manifest.json"):
        import_artifact(calls.type, str(tmp_path))
    (tmp_path / "manifest.json").unlink()
    assert len(import_artifact(calls.type, str(tmp_path)).view(pd.DataFrame)) == len(calls.view(pd.DataFrame)) - 1
