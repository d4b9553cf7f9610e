"""What bandit experiments return."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from fastrl.core.arrays import Floats, Ints
from fastrl.core.csv_output import write_csv
from fastrl.experiments.moments import mean_and_error
from fastrl.experiments.studies import Study

if TYPE_CHECKING:
    import pandas

CURVES = ("mean_reward", "optimal_fraction", "regret")


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """One agent's learning curves, and its totals by run.

    Attributes:
        agent: Its name.
        steps: The recorded steps, counting from 1. A curve is a mean over runs at each of them,
            and has a standard error, such as `regret_se`.
        mean_reward: The curve of the reward.
        optimal_fraction: The curve of pulls of an arm with the highest mean at the time.
        regret: The curve of the pseudo-regret: the sum so far of (highest mean - pulled arm's mean).
        final_regret: By run.
        average_reward: By run, over all steps.
        pulls: By run and arm.
        estimates: By recorded step and arm, for the run given as `trace_run=`.
        regret_quantiles: For each of `quantiles=`, the curve of that quantile of the regret over runs.
        compiled: False if a class of your own ran in the interpreter.

    >>> from fastrl import bandits
    >>> arms = bandits.Gaussian(means=[1, 3], sd=0)
    >>> result = bandits.simulate(arms, bandits.Greedy(initial=5), runs=10, steps=10, every=5)
    >>> result.steps, result.regret
    (array([ 5, 10]), array([2., 2.]))
    >>> result.summary()["regret"], result.to_frame().shape
    (2.0, (2, 7))
    """

    agent: str
    steps: Ints
    mean_reward: Floats
    optimal_fraction: Floats
    regret: Floats
    mean_reward_se: Floats
    optimal_fraction_se: Floats
    regret_se: Floats
    final_regret: Floats
    average_reward: Floats
    pulls: Ints
    estimates: Floats | None
    regret_quantiles: dict[float, Floats] = field(default_factory=dict)
    compiled: bool = True

    def __repr__(self) -> str:
        size = f"{len(self.pulls):,} runs of {self.steps[-1]:,} steps"
        return f"<Result: {self.agent}, {size}, regret {self.regret[-1]:.4g} ± {self.regret_se[-1]:.2g}>"

    def summary(self) -> dict[str, float]:
        """The reward over all steps, and the last step's optimal fraction and regret, with standard errors."""
        reward, reward_error = mean_and_error(self.average_reward)
        return {
            "average_reward": float(reward),
            "average_reward_se": float(reward_error),
            "optimal_fraction": float(self.optimal_fraction[-1]),
            "optimal_fraction_se": float(self.optimal_fraction_se[-1]),
            "regret": float(self.regret[-1]),
            "regret_se": float(self.regret_se[-1]),
        }

    def to_frame(self) -> pandas.DataFrame:
        """A row per recorded step, with each curve and its standard error."""
        import pandas

        columns = {name: getattr(self, name) for curve in CURVES for name in (curve, f"{curve}_se")}
        columns |= {f"regret_q{100 * level:g}": curve for level, curve in self.regret_quantiles.items()}
        return pandas.DataFrame({"step": self.steps} | columns)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write `to_frame()` to a file."""
        write_csv(self.to_frame(), path)


class Comparison(Study[Result]):
    """Results by the agent's name. Run i is the same problem in all, so runs can be compared in pairs.

    Attributes:
        settings: By the agent's name, the parameters that a sweep gave it.

    >>> from fastrl import bandits
    >>> agents = {"greedy": bandits.Greedy(), "ucb": bandits.UCB()}
    >>> comparison = bandits.compare(bandits.Gaussian(10), agents, runs=200)
    >>> gain = comparison["ucb"].average_reward - comparison["greedy"].average_reward
    >>> print(gain.mean().round(1))
    0.4
    """

    subject = "agent"
