"""The time to build large reports, to open them in Chromium, and to redraw after a menu changes."""

import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from q2_keystone_mst.core.keystones.scoring.results import Keystoneness
from q2_keystone_mst.core.sources.ontology.tree import Ontology
from q2_keystone_mst.core.sources.results.contributions import Contributions
from q2_keystone_mst.core.stats.randomness import create_rng
from q2_keystone_mst.reports.keystones.ranking import build_keystones_report
from q2_keystone_mst.reports.sources.contributions import build_contributions_report

from .measure import call_in_subprocess, time_call

# Timestamps are taken in the page, because polling from Python would add latency.
_RECORD_TIMESTAMPS = """new MutationObserver(() => {
  if (!window.firstChartTime && document.querySelector(".main-svg .trace")) window.firstChartTime = performance.now();
  if (!window.readyTime && document.body?.dataset.ready) window.readyTime = performance.now();
}).observe(document, { subtree: true, childList: true, attributeFilter: ["data-ready"] })"""
_WAIT_FOR_PAINT = "() => new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)))"


def _time_build(kind: str, sample_count: int, column_count: int, output_directory: Path) -> float:
    """Simulate a result with `column_count` metadata columns, and return the seconds to write its report."""
    rng = create_rng(0)
    samples = pd.Index([f"sample{index}" for index in range(sample_count)])
    levels = np.array(list("abcdef"), object)
    columns = {
        f"column{index}": rng.random(sample_count) if index % 2 else rng.choice(levels, sample_count)
        for index in range(column_count)
    }
    metadata = pd.DataFrame(columns, samples)
    if kind == "keystones":
        taxa = [f"taxon{index}" for index in range(30)]
        scores = pd.MultiIndex.from_product([samples, taxa], names=["sample_id", "feature_id"]).to_frame(index=False)
        keystoneness = Keystoneness(scores.assign(abundance=0.1, impact=0.5, keystoneness=rng.random(len(scores))))
        return time_call(lambda: build_keystones_report(keystoneness, metadata=metadata).write(output_directory))[0]
    ontology = Ontology(f"root:a{index % 4}:b{index % 28}:c{index}" for index in range(100))
    leaf_proportions = rng.dirichlet(np.ones(100), sample_count)
    proportions = pd.DataFrame(leaf_proportions @ ontology.ancestry[-100:], samples, ontology.paths).round(6)
    contributions = Contributions(proportions, lower=proportions.round(2), upper=proportions.round(2))
    return time_call(lambda: build_contributions_report(contributions, metadata).write(output_directory))[0]


def _time_page(path: Path, menu: str) -> tuple[float, float, float]:
    """Return the seconds until the first chart, until all charts, and to redraw after `menu` changes."""
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.add_init_script(_RECORD_TIMESTAMPS)
        tab.goto(path.as_uri())
        timestamps = tab.wait_for_function("window.readyTime && [window.firstChartTime, window.readyTime]")
        first_chart_ms, ready_ms = timestamps.json_value()
        start = time.perf_counter()
        tab.locator(f'select[name="{menu}"]').first.select_option(index=2)
        tab.evaluate(_WAIT_FOR_PAINT)
        return first_chart_ms / 1e3, ready_ms / 1e3, time.perf_counter() - start


def time_large_reports() -> pd.DataFrame:
    """Time reports on 133 ontology nodes or on 30 taxa. The peak memory includes the inputs."""
    cases = [
        ("sources", 10_000, 8, "Group by"),
        ("sources", 10_000, 500, "Group by"),
        ("keystones", 20_000, 500, "Order by"),
    ]
    result = pd.DataFrame(columns=["build s", "peak MB", "first chart s", "all charts s", "respond s"], dtype=float)
    for kind, sample_count, column_count, menu in cases:
        with tempfile.TemporaryDirectory() as directory:
            build_costs = call_in_subprocess(_time_build, kind, sample_count, column_count, Path(directory))
            page_seconds = _time_page(Path(directory, "index.html"), menu)
        result.loc[f"{kind}, {sample_count:,} samples, {column_count} columns"] = [*build_costs, *page_seconds]
    return result


SIMULATED = [time_large_reports]
REAL: list[Callable] = []
