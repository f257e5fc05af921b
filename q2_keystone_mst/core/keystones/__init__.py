"""Assembly models, removals and keystone scores."""
