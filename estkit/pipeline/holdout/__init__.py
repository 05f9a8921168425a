"""Which rows are held out for validation, and whether their scores can be trusted."""
