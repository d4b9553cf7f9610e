"""Ready-made models. They are built as a user's would be, from the public model classes.

"Sutton and Barto" is *Reinforcement Learning: An Introduction*, second edition (2018).
"""

from fastrl.problems.access_control import access_control
from fastrl.problems.blackjack import blackjack
from fastrl.problems.car_rental import car_rental
from fastrl.problems.chains import baird, random_walk, river_swim, short_corridor
from fastrl.problems.courses import cliff_walking, dyna_maze, windy_gridworld
from fastrl.problems.forest import forest
from fastrl.problems.gambler import gambler
from fastrl.problems.garnet import garnet
from fastrl.problems.gridworld import gridworld, maze, small_gridworld
from fastrl.problems.lost_sales import lost_sales
from fastrl.problems.perishable_inventory import perishable_inventory
from fastrl.problems.recycling_robot import recycling_robot
from fastrl.problems.savings import growth, household
from fastrl.problems.simulators import MaximizationBias, MountainCar

__all__ = [
    "MaximizationBias",
    "MountainCar",
    "access_control",
    "baird",
    "blackjack",
    "car_rental",
    "cliff_walking",
    "dyna_maze",
    "forest",
    "gambler",
    "garnet",
    "gridworld",
    "growth",
    "household",
    "lost_sales",
    "maze",
    "perishable_inventory",
    "random_walk",
    "recycling_robot",
    "river_swim",
    "short_corridor",
    "small_gridworld",
    "windy_gridworld",
]
