"""Removal of reagent contaminants, by the posterior of a generative model of a sequencing batch."""
