"""Readers of external formats, and serialization of models and results."""
