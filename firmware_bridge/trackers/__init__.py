"""Head and eye trackers: a codec without I/O for each, and one link that serves them all."""
