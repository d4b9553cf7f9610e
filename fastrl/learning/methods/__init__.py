"""The families of learners."""
