"""What graphs and sessions share while they run: assertions, seeds and a run's speed-ups."""
