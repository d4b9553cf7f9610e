"""What bandit and learning experiments share.

random, choosing      random numbers for kernels, and picking an arm or an action with them
schedules             step sizes and exploration rates
batches, moments      running blocks of runs, and merging their statistics
studies               comparisons and sweeps
adapter               users' classes: their `set_up` and `rehearsal`, the `calls` that kernels make to them,
                      and the `interpreter` with its `surroundings`
"""
