"""Biome ontologies, and the parsing of biome labels and sample roles."""
