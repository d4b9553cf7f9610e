"""The user's names for states and actions, and reading what is given by those names."""
