"""Semantic types, with their formats, transformers and validators."""

from . import experiments, imports, keystones, partial_results, sources, tables

MODULES = (tables, keystones, experiments, sources, partial_results, imports)
