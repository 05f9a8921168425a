"""From files and frames to chunks of Arrow rows, and estkit's own files. It knows no kinds."""
