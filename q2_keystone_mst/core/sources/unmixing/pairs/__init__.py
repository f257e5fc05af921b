"""Tracking each sink to its own sources: its mother, its donor, or itself at an earlier time."""
