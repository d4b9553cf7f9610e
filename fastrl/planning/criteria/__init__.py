"""What is maximised. Each criterion states a problem for the loop, and reads the answer back."""
