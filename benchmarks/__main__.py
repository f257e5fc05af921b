"""Run groups of benchmarks, or single ones, and print each result as a Markdown table."""

import argparse
import importlib
import time
import warnings

import pandas as pd

from q2_keystone_mst.core.compute import use_compute_resources

from . import datasets


def format_markdown(table: pd.DataFrame) -> str:
    """Format `table`, with its index, as Markdown."""

    def format_cell(value: object) -> str:
        if isinstance(value, float):
            return "" if pd.isna(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.4g}"
        return ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)

    rows = [["", *table.columns], ["---"] * (table.shape[1] + 1), *table.itertuples()]
    return "\n".join("| " + " | ".join(map(format_cell, row)) + " |" for row in rows)


def main() -> None:
    """Run the benchmarks that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="+", help="a module of benchmarks/, such as dki or ablations.networks, or MODULE:FUNCTION"
    )
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for group, _, function_name in (name.partition(":") for name in arguments.names):
        module = importlib.import_module(f"benchmarks.{group}")
        for benchmark in [getattr(module, function_name)] if function_name else module.SIMULATED + module.REAL:
            print(f"\n## {group}:{benchmark.__name__}\n\n{benchmark.__doc__}\n", flush=True)
            if benchmark in module.REAL and datasets.DATA_ROOT is None:
                print("Skipped: KEYSTONE_MST_DATA is not set.")
                continue
            start = time.perf_counter()
            with use_compute_resources("cpu", arguments.threads):
                print(format_markdown(benchmark()), f"\n\n({time.perf_counter() - start:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
