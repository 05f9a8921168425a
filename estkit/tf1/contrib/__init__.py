"""The names of `tf.contrib` that have no other home, with its arguments and variable names."""
