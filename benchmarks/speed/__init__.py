"""Training speed of estkit beside the stock Estimator, Keras 3 and PyTorch. See docs/speed.md."""
