"""Ready-made models. They use only the public model classes."""

from fastrl.problems.access_control import access_control
from fastrl.problems.blackjack import blackjack
from fastrl.problems.car_rental import car_rental
from fastrl.problems.forest import forest
from fastrl.problems.gambler import gambler
from fastrl.problems.garnet import garnet
from fastrl.problems.gridworld import gridworld, maze, small_gridworld
from fastrl.problems.perishable_inventory import perishable_inventory
from fastrl.problems.recycling_robot import recycling_robot

__all__ = [
    "access_control",
    "blackjack",
    "car_rental",
    "forest",
    "gambler",
    "garnet",
    "gridworld",
    "maze",
    "perishable_inventory",
    "recycling_robot",
    "small_gridworld",
]
