"""What old code reads as TensorFlow's version, so that it takes its branches for version 1."""

VERSION = "1.15.5"
