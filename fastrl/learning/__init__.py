"""Learning from experience: many runs at once, measured against the exact answer."""

from fastrl.experiments.schedules import Decay, Exponential, Linear
from fastrl.learning.comparisons import Comparison, compare, sweep
from fastrl.learning.features import Aggregation, TileCoding
from fastrl.learning.methods.actor_critic import actor_critic
from fastrl.learning.methods.custom import run
from fastrl.learning.methods.differential_sarsa import differential_sarsa
from fastrl.learning.methods.double_q_learning import double_q_learning
from fastrl.learning.methods.dyna import dyna_q, dyna_q_plus
from fastrl.learning.methods.expected_sarsa import expected_sarsa
from fastrl.learning.methods.lstd import lstd
from fastrl.learning.methods.mc_control import mc_control
from fastrl.learning.methods.mc_prediction import mc_prediction
from fastrl.learning.methods.n_step import n_step_sarsa, n_step_td
from fastrl.learning.methods.prioritized_sweeping import prioritized_sweeping
from fastrl.learning.methods.q_learning import q_learning
from fastrl.learning.methods.reinforce import reinforce
from fastrl.learning.methods.sarsa import sarsa
from fastrl.learning.methods.semi_gradient_dp import semi_gradient_dp
from fastrl.learning.methods.td import td
from fastrl.learning.methods.traces import sarsa_lambda, td_lambda
from fastrl.learning.results import Fit
from fastrl.learning.rollouts import Rollouts, simulate

__all__ = [
    "Aggregation",
    "Comparison",
    "Decay",
    "Exponential",
    "Fit",
    "Linear",
    "Rollouts",
    "TileCoding",
    "actor_critic",
    "compare",
    "differential_sarsa",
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
    "run",
    "sarsa",
    "sarsa_lambda",
    "semi_gradient_dp",
    "simulate",
    "sweep",
    "td",
    "td_lambda",
]
