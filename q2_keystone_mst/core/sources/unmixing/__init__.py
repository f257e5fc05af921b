"""Dividing a sink's reads among sources: how much, and how uncertain."""
