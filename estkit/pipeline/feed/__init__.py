"""From a labelled file to batches: the typed rows, the spool, and the order of the rows."""
