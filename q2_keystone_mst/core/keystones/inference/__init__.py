"""Rankings, hypothesis tests, intervals, comparisons between groups, and validation."""
