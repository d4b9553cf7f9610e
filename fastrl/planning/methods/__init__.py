"""Ways to improve a candidate. Each is a generator that yields its greedy backups."""
