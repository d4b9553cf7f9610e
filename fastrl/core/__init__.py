"""What every other package stands on: arrays, errors, threads, memory limits and safe files."""
