"""Statistics shared by keystone analysis and source tracking."""
