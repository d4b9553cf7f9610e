"""The built-in cases. Each module here lists its own in `CASES`."""
