"""What is decided before the first step, for a new run, a resumed one or a warm start."""
