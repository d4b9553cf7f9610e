"""Models stated as a decision followed by chance."""
