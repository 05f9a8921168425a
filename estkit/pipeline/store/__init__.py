"""The model directory: a run's own files, and their migrations."""
