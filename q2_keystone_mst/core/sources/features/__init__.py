"""Encoding of features as taxon and feature ID columns."""
