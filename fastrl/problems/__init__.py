"""Ready-made models. They use only the public model classes."""

from fastrl.problems.car_rental import car_rental
from fastrl.problems.forest import forest
from fastrl.problems.garnet import garnet
from fastrl.problems.gridworld import gridworld, maze
from fastrl.problems.recycling_robot import recycling_robot

__all__ = ["car_rental", "forest", "garnet", "gridworld", "maze", "recycling_robot"]
