"""Ontology-aware microbial source tracking."""
