"""From recorded samples to snippets of lane keeping at 25 Hz (thesis 4.6.2)."""
