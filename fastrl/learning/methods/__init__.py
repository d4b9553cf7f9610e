"""The learners. `fastrl.learning.protocols` says how to add one."""
