"""What the graph of a model tells, whatever its rewards."""
