"""Models given by their transition matrix."""
