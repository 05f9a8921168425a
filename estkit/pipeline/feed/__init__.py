"""From a labelled file to batches: the validation split, the spool, and the order of the rows."""
