"""Reports on keystones."""
