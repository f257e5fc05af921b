"""The package's imports: they run one way, and neither torch nor QIIME 2 is imported where it isn't needed."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import networkx
import pytest

import q2_keystone_mst

PACKAGE = Path(q2_keystone_mst.__file__).parent
FRAMEWORK = ["qiime2", "rachis", "q2_types", "q2cli"]


def read_imports(package_directory):
    """Return (importer, imported) pairs for every import statement, including those in functions.

    A name is a tuple of parts. Those of the package's own modules are their paths, such as ("core", "__init__").
    """
    paths = {
        path.relative_to(package_directory).with_suffix("").parts: path for path in package_directory.rglob("*.py")
    }
    imports = set()
    for importer, path in paths.items():
        parent = ".".join((package_directory.name, *importer[:-1]))
        for name in iterate_imported_names(path, parent):
            root, *parts = name.split(".")
            if root == package_directory.name:
                # The name is a module, a package, or an attribute of either.
                candidates = [parts, [*parts, "__init__"], parts[:-1], [*parts[:-1], "__init__"]]
                imports.add((importer, next(module for module in map(tuple, candidates) if module in paths)))
            else:
                imports.add((importer, (root,)))
    return {(importer, imported) for importer, imported in imports if imported in paths or imported[0] in FRAMEWORK}


def iterate_imported_names(path, parent):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), parent)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def find_cycles(imports):
    """Return the cycles among the modules and subpackages of each package, with an import for each edge."""
    graph = networkx.DiGraph()
    for importer, imported in sorted(imports):
        if importer != imported:
            depth = next(index for index, parts in enumerate(zip(importer, imported), 1) if parts[0] != parts[1])
            graph.add_edge(importer[:depth], imported[:depth], label=f"{'.'.join(importer)} -> {'.'.join(imported)}")
    components = [graph.subgraph(nodes) for nodes in networkx.strongly_connected_components(graph) if len(nodes) > 1]
    return [sorted(graph.edges[edge]["label"] for edge in networkx.find_cycle(component)) for component in components]


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE, text=True).stdout.split()


@pytest.fixture(scope="module")
def imports():
    return read_imports(PACKAGE)


def test_no_package_has_an_import_cycle(imports):
    assert find_cycles(imports) == []


def test_a_cycle_between_subpackages_is_found(tmp_path):
    # No two modules import each other, and one of the imports is inside a function.
    sources = {
        "core/models/fit.py": "def fit():\n    from ..scoring.metric import compute_distance",
        "core/models/model.py": "",
        "core/scoring/metric.py": "",
        "core/scoring/scores.py": "from package.core.models import model",
    }
    for name, source in sources.items():
        path = tmp_path / "package" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)
    assert find_cycles(read_imports(tmp_path / "package")) == [
        ["core.models.fit -> core.scoring.metric", "core.scoring.scores -> core.models.model"]
    ]


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("core", [*FRAMEWORK, "actions", "types", "reports", "plugin_setup"]),
        ("core.data", ["core.io", "core.stats", "core.keystones", "core.sources"]),
        ("core.io", ["core.keystones", "core.sources"]),
        ("core.stats", ["core.keystones", "core.sources"]),
        ("core.keystones", ["core.sources"]),
        ("core.sources", ["core.keystones"]),
        ("reports", [*FRAMEWORK, "actions", "types", "plugin_setup"]),
        ("types", ["actions", "reports", "plugin_setup"]),
        ("actions", ["plugin_setup"]),
    ],
)
def test_a_layer_imports_only_lower_layers(imports, package, forbidden):
    pairs = [(".".join(importer), ".".join(imported) + ".") for importer, imported in imports]
    pairs = [pair for pair in pairs if pair[0].startswith(package + ".")]
    assert pairs
    assert [pair for pair in pairs if pair[1].startswith(tuple(name + "." for name in forbidden))] == []


def test_loading_the_plugin_does_not_import_torch():
    # Newer scikit-bio imports torch itself, so this records which libraries the package's own modules import.
    code = """if True:
        import builtins

        original_import = builtins.__import__

        def record_import(name, globals=None, *arguments, **keywords):
            if name.startswith(("torch", "pandas")) and (globals or {}).get("__name__", "").startswith("q2_keystone"):
                print(name.split(".")[0])
            return original_import(name, globals, *arguments, **keywords)

        builtins.__import__ = record_import
        import qiime2.sdk
        qiime2.sdk.PluginManager()"""
    assert set(run_python(code)) == {"pandas"}


def test_importing_the_package_imports_neither_torch_nor_qiime():
    modules = run_python("import sys, q2_keystone_mst; print(*sys.modules)")
    assert "q2_keystone_mst" in modules
    assert not {"torch", *FRAMEWORK} & set(modules)
    assert {"KeystoneEstimator", "SourceTracker"} < set(dir(q2_keystone_mst))
