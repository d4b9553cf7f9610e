"""What bandit and learning experiments share."""
