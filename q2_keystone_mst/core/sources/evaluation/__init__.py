"""Evaluation of source tracking on held-out samples."""
