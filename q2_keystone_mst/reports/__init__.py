"""Static HTML reports built from data frames. They share one template, style sheet and set of scripts."""
