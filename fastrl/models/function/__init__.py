"""Models stated as a step function."""
