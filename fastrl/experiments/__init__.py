"""What bandit and learning experiments share.

random, choosing      random numbers for kernels, and picking an arm or an action with them
schedules             step sizes and exploration rates
batches, moments      running blocks of runs, and merging their statistics
adapter               users' classes, with their `set_up` and `rehearsal`
"""
