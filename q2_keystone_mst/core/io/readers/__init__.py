"""Readers of external file formats. `formats.py` selects the reader of an abundance table."""
