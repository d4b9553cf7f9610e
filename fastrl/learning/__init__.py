"""Learning from experience: many runs at once, measured against the exact answer."""

from fastrl.experiments.schedules import Decay, Exponential, Linear
from fastrl.learning.features import Aggregation, TileCoding
from fastrl.learning.methods.dyna import dyna_q, dyna_q_plus, prioritized_sweeping
from fastrl.learning.methods.least_squares import lstd, semi_gradient_dp
from fastrl.learning.methods.monte_carlo import mc_control, mc_prediction
from fastrl.learning.methods.n_step import n_step_sarsa, n_step_td
from fastrl.learning.methods.policy_gradient import actor_critic, reinforce
from fastrl.learning.methods.temporal_difference import double_q_learning, expected_sarsa, q_learning, sarsa, td
from fastrl.learning.methods.traces import sarsa_lambda, td_lambda
from fastrl.learning.results import Fit
from fastrl.learning.rollouts import Rollouts, simulate

__all__ = [
    "Aggregation",
    "Decay",
    "Exponential",
    "Fit",
    "Linear",
    "Rollouts",
    "TileCoding",
    "actor_critic",
    "double_q_learning",
    "dyna_q",
    "dyna_q_plus",
    "expected_sarsa",
    "lstd",
    "mc_control",
    "mc_prediction",
    "n_step_sarsa",
    "n_step_td",
    "prioritized_sweeping",
    "q_learning",
    "reinforce",
    "sarsa",
    "sarsa_lambda",
    "semi_gradient_dp",
    "simulate",
    "td",
    "td_lambda",
]
