"""What every other package stands on: compilation, threads, errors and limits."""
