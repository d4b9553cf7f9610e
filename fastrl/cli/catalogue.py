"""The built-in problems as the command offers them.

A function's name is the command's, its docstring is the help, and its parameters are the options.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fastrl import ModelError, SparseMDP, load, problems
from fastrl.cli.options import read_numbers
from fastrl.models.model import Model
from fastrl.models.readers.gymnasium import make_environment

Slip = Annotated[float, Option(help="The chance of moving at right angles to the intended direction.")]
_MAP_HELP = "A text file: # wall, . open, S start, G goal."
_COLUMNS_HELP = "Your own headers, as state=Zustand,action=Wahl; or with no header, as state,action,next_state,..."
_NORMALIZE_HELP = "Rescale rounded probabilities, or counts; not rates."
_GYM_DISCOUNT = 0.99  # an environment states none


def car_rental(
    capacity: Annotated[int, Option(help="The most cars that a site holds.")] = 20,
    max_move: Annotated[int, Option(help="The most cars moved in a night.")] = 5,
    requests: Annotated[str, Option(help="Mean daily requests, one per site.")] = "3,4",
    returns: Annotated[str, Option(help="Mean daily returns, one per site.")] = "3,2",
    price: Annotated[float, Option(help="Earned per rental.")] = 10.0,
    move_cost: Annotated[float, Option(help="Paid per car moved.")] = 2.0,
    free_moves: Annotated[int, Option(help="Cars moved free from site 1 to site 2 (Exercise 4.7: 1).")] = 0,
    parking_fee: Annotated[float, Option(help="Paid by a site above the parking limit (Exercise 4.7: 4).")] = 0.0,
    parking_limit: Annotated[int, Option(help="Cars that a site parks for nothing.")] = 10,
) -> Model:
    """Jack's car rental (Sutton and Barto, Example 4.2)."""
    return problems.car_rental(
        capacity,
        max_move,
        read_numbers(requests, "--requests"),
        read_numbers(returns, "--returns"),
        price=price,
        move_cost=move_cost,
        free_moves=free_moves,
        parking_fee=parking_fee,
        parking_limit=parking_limit,
    )


def recycling_robot(
    alpha: Annotated[float, Option(help="The chance that searching leaves a high battery high.")] = 0.8,
    beta: Annotated[float, Option(help="The chance that searching does not flatten a low battery.")] = 0.6,
    r_search: Annotated[float, Option(help="The reward for searching.")] = 2.0,
    r_wait: Annotated[float, Option(help="The reward for waiting.")] = 1.0,
) -> Model:
    """The recycling robot (Example 3.3)."""
    return problems.recycling_robot(alpha, beta, r_search, r_wait)


def gridworld(
    map_file: Annotated[Path | None, Option("--map", help=_MAP_HELP, metavar="FILE")] = None,
    step_reward: Annotated[float, Option(help="The reward for a move.")] = 0.0,
    bump_reward: Annotated[float, Option(help="The reward for walking into a wall.")] = -1.0,
    goal_reward: Annotated[float | None, Option(help="The reward for reaching a goal; by default 1.")] = None,
    slip: Slip = 0.0,
) -> Model:
    """A gridworld from a map; without one, Example 3.5."""
    text = None if map_file is None else _read_map(map_file)
    if goal_reward is not None and "G" not in (text or ""):
        raise ModelError('--goal-reward needs a --map with a goal, "G"')
    rewards = {"G": 1.0 if goal_reward is None else goal_reward}
    return problems.gridworld(text, step_reward=step_reward, bump_reward=bump_reward, rewards=rewards, slip=slip)


def maze(
    map_file: Annotated[Path, Option("--map", help=_MAP_HELP, metavar="FILE")],
    slip: Slip = 0.0,
) -> Model:
    """A maze from a map, at -1 a step until the goal."""
    return problems.maze(_read_map(map_file), slip=slip)


def forest(
    states: Annotated[int, Option(help="The number of ages.")] = 3,
    fire: Annotated[float, Option(help="The yearly chance of fire.")] = 0.1,
) -> Model:
    """Forest management: wait or cut."""
    return problems.forest(states, fire)


def garnet(
    states: int = 1000,
    actions: int = 10,
    branching: Annotated[int, Option(help="Successors of each pair.")] = 10,
    model_seed: Annotated[int, Option(help="Fixes the model.")] = 0,
) -> Model:
    """A random model."""
    return problems.garnet(states, actions, branching, seed=model_seed)


def gambler(
    goal: int = 100,
    heads: Annotated[float, Option(help="The chance of winning a bet.")] = 0.4,
) -> Model:
    """The gambler's problem (Example 4.3)."""
    return problems.gambler(goal, heads)


def small_gridworld() -> Model:
    """The 4 by 4 gridworld (Example 4.1)."""
    return problems.small_gridworld()


def blackjack() -> Model:
    """Blackjack with an infinite deck (Example 5.1)."""
    return problems.blackjack()


def access_control(
    servers: int = 10,
    free: Annotated[float, Option(help="The chance that a busy server comes free.")] = 0.06,
) -> Model:
    """The access-control queue (Example 10.2); use --average."""
    return problems.access_control(servers, free=free)


def cliff_walking() -> Model:
    """Cliff walking (Example 6.6)."""
    return problems.cliff_walking()


def windy_gridworld(
    moves: Annotated[int, Option(help="4, 8 for king's moves, or 9 to allow staying.")] = 4,
) -> Model:
    """The windy gridworld (Example 6.5)."""
    return problems.windy_gridworld(moves)


def dyna_maze() -> Model:
    """The Dyna maze (Example 8.1)."""
    return problems.dyna_maze()


def random_walk(states: Annotated[int, Option(help="5 for Example 6.2, 19 for Example 7.1.")] = 5) -> Model:
    """A random walk."""
    return problems.random_walk(states)


def river_swim(states: int = 6) -> Model:
    """RiverSwim, a test of exploration."""
    return problems.river_swim(states)


def perishable_inventory(
    shelf_life: int = 2,
    lead_time: int = 1,
    issue: Annotated[str, Option(help="fifo or lifo.")] = "fifo",
) -> Model:
    """Perishable inventory (De Moor et al., 2022)."""
    return problems.perishable_inventory(shelf_life, lead_time, issue)


def lost_sales(
    demand: Annotated[str, Option(help="poisson or geometric, with mean 5.")] = "poisson",
    penalty: Annotated[float, Option(help="The cost of a lost sale; holding a unit costs 1.")] = 4.0,
    lead_time: int = 2,
) -> Model:
    """Lost-sales inventory (Zipkin, 2008); use --average."""
    return problems.lost_sales(demand, penalty, lead_time)


def growth(points: Annotated[int, Option(help="On the grid of capital.")] = 17_820) -> Model:
    """Stochastic growth (Aruoba and Fernandez-Villaverde, 2015)."""
    return problems.growth(points)


def household(
    points: Annotated[int, Option(help="On the grid of assets.")] = 1000,
    interest: float = 0.028,
    wage: float = 1.2,
    risk_aversion: float = 3.0,
) -> Model:
    """A household that saves against income risk (Aiyagari, 1994)."""
    return problems.household(points, interest=interest, wage=wage, risk_aversion=risk_aversion)


def model(
    source: Annotated[Path, Argument(metavar="FILE|gym:ID")],
    rewards: Annotated[
        Path | None, Option(help="A second table, of rewards by state, pair or transition.", metavar="FILE")
    ] = None,
    columns: Annotated[str | None, Option(help=_COLUMNS_HELP, metavar="NAMES")] = None,
    encoding: Annotated[str | None, Option(help="Of a CSV file, such as cp1252 or utf-16; by default UTF-8.")] = None,
    terminal: Annotated[list[str] | None, Option(help="A state that ends the process; repeatable.")] = None,
    normalize: Annotated[bool, Option("--normalize", help=_NORMALIZE_HELP)] = False,
    *,
    discount: float | None,
) -> Model:
    """Your own table or saved model, or a Gymnasium environment. The word "model" may be left out."""
    options: dict[str, Any] = {"rewards": rewards, "terminal": terminal, "normalize": normalize}
    options |= {"columns": columns and _read_columns(columns), "encoding": encoding}
    table_options = {name: value for name, value in options.items() if value}
    if str(source).startswith("gym:"):
        if table_options:
            raise ModelError(f"--{next(iter(table_options))} applies to tables, not to a Gymnasium environment")
        environment = make_environment(str(source).removeprefix("gym:"))
        return SparseMDP.from_gymnasium(environment, _GYM_DISCOUNT if discount is None else discount)
    if source.suffix.lower() == ".npz":
        discount = None  # a saved model has its own
    elif discount is None and source.exists():
        raise ModelError("a table does not say how to discount; add --discount 0.9, --discount 1 or --average")
    loaded = load(source, discount, **table_options)
    found = getattr(loaded, "model", loaded)  # a saved solution holds its model
    if not isinstance(found, Model):
        raise ModelError(f"{source.name} holds the result of an experiment, and not a model")
    return found


def _read_columns(text: str) -> dict[str, str] | list[str]:
    items = [item.strip() for item in text.split(",")]
    if "=" not in text:
        return items
    if not all("=" in item for item in items):
        raise ModelError(f"--columns takes either NAME=HEADER,... or a name for every column, not {text!r}")
    return {name.strip(): header for name, _, header in (item.partition("=") for item in items)}


def _read_map(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ModelError(f"{path} is not UTF-8 text; save it as UTF-8") from None


PROBLEMS: dict[str, Callable[..., Model]] = {
    build.__name__.replace("_", "-"): build
    for build in (
        car_rental,
        recycling_robot,
        gridworld,
        maze,
        forest,
        garnet,
        gambler,
        small_gridworld,
        blackjack,
        access_control,
        cliff_walking,
        windy_gridworld,
        dyna_maze,
        random_walk,
        river_swim,
        perishable_inventory,
        lost_sales,
        growth,
        household,
        model,
    )
}
