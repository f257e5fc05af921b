"""The ontology-aware neural network classifier: architecture, training and biome calls."""
