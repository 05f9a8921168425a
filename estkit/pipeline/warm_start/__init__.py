"""A new run that goes on from a trained model: what it inherits, and its first weights."""
