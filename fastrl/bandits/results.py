"""What bandit experiments return."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fastrl.core.arrays import Floats, Ints
from fastrl.core.csv_output import write_csv
from fastrl.experiments.moments import mean_and_error

if TYPE_CHECKING:
    import pandas

CURVES = ("mean_reward", "optimal_fraction", "regret")


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """Curves are means over runs at each recorded step, and `_se` are their standard errors."""

    agent: str
    steps: Ints  # the recorded steps, counting from 1
    mean_reward: Floats
    optimal_fraction: Floats  # of pulls of an arm with the highest mean at the time
    regret: Floats  # cumulative pseudo-regret: the highest mean less the pulled arm's
    mean_reward_se: Floats
    optimal_fraction_se: Floats
    regret_se: Floats
    final_regret: Floats  # by run
    average_reward: Floats  # by run, over all steps
    pulls: Ints  # by run and arm
    estimates: Floats | None  # of `trace_run`, by recorded step and arm

    def __repr__(self) -> str:
        size = f"{len(self.pulls):,} runs of {self.steps[-1]:,} steps"
        return f"<Result: {self.agent}, {size}, regret {self.regret[-1]:.4g} ± {self.regret_se[-1]:.2g}>"

    def summary(self) -> dict[str, float]:
        """The reward over all steps, and the last step's optimal share and regret, with standard errors."""
        reward, error = mean_and_error(self.average_reward)
        last = {name: float(getattr(self, name)[-1]) for curve in CURVES[1:] for name in (curve, f"{curve}_se")}
        return {"average_reward": float(reward), "average_reward_se": float(error)} | last

    def to_frame(self) -> pandas.DataFrame:
        """A row per recorded step."""
        import pandas

        columns = {name: getattr(self, name) for curve in CURVES for name in (curve, f"{curve}_se")}
        return pandas.DataFrame({"step": self.steps} | columns)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        write_csv(self.to_frame(), path)


class Comparison(dict[str, Result]):
    """Results by agent. Run i is the same problem in all, so per-run results can be compared in pairs."""

    def __init__(self, results: Mapping[str, Result], settings: Mapping[str, dict[str, Any]] | None = None) -> None:
        super().__init__(results)
        self.settings = settings or {}  # by agent, the parameters of a sweep

    def summary(self) -> pandas.DataFrame:
        """A row per agent."""
        import pandas

        return pandas.DataFrame(
            [{"agent": name} | self.settings.get(name, {}) | result.summary() for name, result in self.items()]
        )

    def to_frame(self) -> pandas.DataFrame:
        """A row per agent and recorded step."""
        import pandas

        frames = {name: result.to_frame() for name, result in self.items()}
        return pandas.concat(frames, names=["agent", None]).reset_index("agent").reset_index(drop=True)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        write_csv(self.to_frame(), path)
