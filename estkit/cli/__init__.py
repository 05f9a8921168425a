"""The `estkit` command. Importing it starts neither TensorFlow nor Arrow."""
