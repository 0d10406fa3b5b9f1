"""Learn a driver's hidden state from logs, and solve for how hard to warn.

A solved model may warn earlier or harder than the default policy, and never later or softer.
docs/supervisor.md has the method, the costs and the benchmark.

    eyesup simulate -o logs.csv --drivers 40 --interventions --heart-rate --tracker zone
    eyesup supervisor learn logs.csv -o learnt.json
    eyesup supervisor solve learnt.json -o supervisor.json
    eyesup pack --supervisor supervisor.json --vehicle car.toml --key keys -o car.bundle
"""

import argparse
import math
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from calibration.supervisor.fitting import PRIOR_STEPS, Log
from calibration.supervisor.learning import MOST_STATES, Method, learn
from calibration.supervisor.solving import POINTS, solve
from calibration.supervisor.summary import describe_states
from cython_core.controller import HIDDEN_LIMIT
from edge.cli import FAILED_CHECK, SUCCESS, add_json_option, print_json
from edge.input_options import add_input_options, input_paths, reading_from_arguments
from edge.monitor import Installation, create_monitor
from edge.profile import load_profile
from edge.supervisor.driving import DRIVING
from edge.supervisor.model import Model, load_model, save_model
from firmware_bridge.errors import InputError, suggest
from firmware_bridge.files import check_outputs

TASKS = ("driving", "firefighter")
FEWEST_SECONDS = 300
# With fewer tries than this, what an intervention does is mostly the prior's guess.
FEWEST_TRIES = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)

    def add_action(name: str, summary: str, example: str) -> argparse.ArgumentParser:
        return actions.add_parser(
            name,
            help=summary,
            description=f"{summary.capitalize()}.\n\n    eyesup supervisor {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    learner = add_action(
        "learn", "fit a model to drives with random interventions", "logs/*.csv -o learnt.json"
    )
    add = learner.add_argument
    add("files", type=Path, nargs="+", metavar="FILE", help="signal tables, CAN logs, recordings")
    add("-o", "--output", type=Path, required=True, metavar="MODEL.json")
    add(
        "--method", type=str.lower, choices=get_args(Method), default="pomdp", help="default: pomdp"
    )
    states = _within(int, 1, HIDDEN_LIMIT)
    add("--states", type=states, metavar="N", help="hidden; default: chosen on held-out drives")
    add("--most-states", type=states, default=MOST_STATES, metavar="N", help="default: %(default)s")
    add(
        "--prior",
        type=_within(float, 0.01, 1e6),
        default=PRIOR_STEPS,
        metavar="SECONDS",
        help="the prior's worth in each situation (default: %(default)g)",
    )
    add("--profile", metavar="P", help="the profile that warned the drivers (default: motorway)")
    add("--driver-side", type=str.lower, choices=["left", "right"], default="left")
    add_input_options(learner)

    solver = add_action(
        "solve",
        "find the best intervention for each belief",
        "learnt.json -o supervisor.json --cost chime=0.2",
    )
    add = solver.add_argument
    add("model", type=Path, metavar="MODEL.json")
    add("-o", "--output", type=Path, required=True, metavar="SOLVED.json")
    add("--cost", action="append", default=[], metavar="NAME=POINTS", help="such as chime=0.2")
    add("--discount", type=_within(float, 0, 0.999), help="a step (default: the model's)")
    add("--without", action="append", default=[], metavar="STREAM", help="that the car lacks")
    add(
        "--points",
        type=_within(int, 1, 200),
        default=POINTS,
        metavar="N",
        help="beliefs in each visible state (default: %(default)s)",
    )

    benchmark = add_action(
        "benchmark", "compare strategies on simulated people", "--task firefighter"
    )
    add = benchmark.add_argument
    add("--task", type=str.lower, choices=TASKS, help="default: both")
    add("--scale", type=_within(float, 0, 30), default=1.0, help="on the logs and the episodes")
    add("--jobs", type=_within(int, 1, 256), metavar="N", help="cores to use (default: all)")
    add("--keep", type=Path, metavar="DIR", help="save the solved models here")
    add("--no-drowsiness", action="store_true", help="simulate drivers who never grow drowsy")
    for each in (learner, solver, benchmark):
        each.add_argument("--seed", type=_within(int, 0, 10**9), default=0, help="default: 0")
        add_json_option(each)


def run(arguments: argparse.Namespace) -> int:
    return {"learn": _learn, "solve": _solve, "benchmark": _benchmark}[arguments.action](arguments)


def _learn(arguments: argparse.Namespace) -> int:
    from calibration.supervisor.drives import read_logs

    _check_output(arguments.output, *input_paths(arguments))
    if arguments.method == "mdp" and arguments.states:
        raise InputError("--states: an MDP has no hidden state")
    reading = reading_from_arguments(arguments)
    timeouts_s = reading.plan.timeouts_s if reading.plan else {}
    installation = Installation(arguments.driver_side, timeouts_s=timeouts_s)
    monitor = create_monitor(load_profile(arguments.profile), installation=installation)
    logs = read_logs(arguments.files, reading, monitor)
    seconds = sum(map(len, logs))
    if seconds < FEWEST_SECONDS:
        raise InputError(
            f"{arguments.files[0]}: the drives have {seconds} s with known gaze, heard warnings "
            f"and 20 km/h or more; learning needs at least {FEWEST_SECONDS} s"
        )
    tries = _count_tries(logs)
    if not any(tries.values()):
        raise InputError(
            f"{arguments.files[0]}: no intervention was tried during a glance, so their effect "
            "cannot be learnt; the drives need the `intervention` signal"
        )
    for name, count in tries.items():
        if count < FEWEST_TRIES:
            reading.note(f"{name} was tried in only {count} glances, so its effect is uncertain")
    model, scores = learn(
        replace(
            DRIVING, origin=f"{arguments.method}, from {len(logs)} drives of {seconds} s in all"
        ),
        logs,
        arguments.method,
        states=arguments.states,
        most_states=arguments.most_states,
        prior_steps=arguments.prior,
        seed=arguments.seed,
    )
    save_model(model, arguments.output)
    result = {
        "drives": len(logs),
        "seconds": seconds,
        "tries": tries,
        "held_out": [score._asdict() for score in scores],
        "states": describe_states(model, logs),
        "notes": reading.notes,
    }
    if arguments.json:
        print_json(result)
    else:
        _print_learnt(arguments.output, result)
    return SUCCESS


def _count_tries(logs: list[Log]) -> dict[str, int]:
    """How often each intervention was armed while a glance was running."""
    glance = 1 + [variable.name for variable in DRIVING.variables].index("glance")
    armed = np.concatenate([log[1:, 0][log[:-1, glance] > 0] for log in logs])
    return {
        name: int((armed == level).sum()) for level, name in enumerate(DRIVING.actions) if level
    }


def _print_learnt(path: Path, result: dict[str, Any]) -> None:
    print(f"{path}: from {result['drives']:,} drives, {result['seconds']:,} s in all")
    for score in result["held_out"]:
        chosen = "  chosen" if score["states"] == len(result["states"]) else ""
        fit = f"{score['log_likelihood']:.4f} +- {score['stderr']:.4f}"
        print(f"  hidden states: {score['states']}, held-out log-likelihood a second {fit}{chosen}")
    print("state  share  mean stay  in a glance  in a long one  warned")
    for number, state in enumerate(result["states"], 1):
        glances = list(state["levels"]["glance"].values())
        print(
            f"{number:5}  {state['share']:5.0%}  {state['stay_steps']:7,.0f} s  "
            f"{1 - glances[0]:11.0%}  {np.dot(glances, DRIVING.rewards[0].table):13.1%}  "
            f"{1 - state['levels']['warned']['none']:6.0%}"
        )
    for note in result["notes"]:
        print("note:", note)


def _solve(arguments: argparse.Namespace) -> int:
    _check_output(arguments.output)
    model = load_model(arguments.model)
    streams = [variable.name for variable in model.variables if variable.optional]
    without = [name.lower() for name in arguments.without]
    for name in set(without) - set(streams):
        raise InputError(f"--without: {name!r} is no stream of the model; {suggest(name, streams)}")
    model = _with_costs(model, arguments.cost)
    if arguments.discount is not None:
        model = replace(model, discount=arguments.discount)
    try:
        solved = solve(model, unmeasured=without, points=arguments.points, seed=arguments.seed)
    except ValueError as error:
        raise InputError(f"{arguments.model}: {error}") from None
    save_model(solved.model, arguments.output)
    chosen = solved.model.strategy.actions if solved.model.strategy else ()
    vectors = {name: chosen.count(number) for number, name in enumerate(model.actions)}
    if arguments.json:
        print_json({"value": solved.value, "converged": solved.converged, "vectors": vectors})
    else:
        state = "converged" if solved.converged else "NOT converged"
        print(f"{arguments.output}: {state}, discounted return from the start {solved.value:.4f}")
        print("vectors by action:", vectors)
    return SUCCESS if solved.converged else FAILED_CHECK


def _with_costs(model: Model, texts: list[str]) -> Model:
    rewards = {reward.name: reward for reward in model.rewards}
    for text in texts:
        name, _, number = text.lower().partition("=")
        if (name := name.strip()) not in rewards:
            raise InputError(f"--cost {text}: {name!r} is unknown; {suggest(name, rewards)}")
        try:
            points = _within(float, 0, 1e6)(number)
        except argparse.ArgumentTypeError as error:
            raise InputError(f"--cost {text}: {error}") from None
        rewards[name] = replace(rewards[name], weight=-points)
    return replace(model, rewards=tuple(rewards.values())) if texts else model


def _benchmark(arguments: argparse.Namespace) -> int:
    from calibration.workers import open_workers
    from hil.supervisor import driving, firefighter
    from hil.supervisor.benchmark import compare

    drivers = driving.WITHOUT_DROWSINESS if arguments.no_drowsiness else driving.TASK
    tasks = dict(zip(TASKS, (drivers, firefighter.TASK), strict=True))
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)
    results = {}
    with open_workers(arguments.jobs) as workers:
        for name in [arguments.task] if arguments.task else TASKS:

            def report(stage: str, task: str = name) -> None:
                print(f"{task}, simulated: {stage}", file=sys.stderr)

            results[name], models = compare(
                tasks[name], arguments.seed, arguments.scale, workers, report
            )
            for strategy, model in models.items() if arguments.keep else ():
                save_model(model, arguments.keep / f"{name}-{strategy}.json")
    if arguments.json:
        print_json(results)
        return SUCCESS
    for name, strategies in results.items():
        print(f"{name}, simulated: mean return in {tasks[name].unit} +- its standard error")
        for strategy, result in strategies.items():
            line = "{mean:9.3f} +- {stderr:.3f}"
            if strategy != "mdp":
                line += "   against mdp {over_mdp:+8.3f} +- {over_mdp_stderr:.3f}"
            print(f"  {strategy:17}{line.format(**result)}")
    return SUCCESS


def _check_output(path: Path, *inputs: Path) -> None:
    """Only a model may be replaced, so that a slip such as `-o *.csv` destroys no drive."""
    check_outputs(inputs, json=path)
    if path.is_file() and path.stat().st_size:
        try:
            load_model(path)
        except InputError:
            raise InputError(f"{path}: exists and is not a supervisor model") from None


def _within(kind: type[int | float], low: float, high: float) -> Callable[[str], float]:
    def convert(text: str) -> float:
        try:
            number = kind(text.replace(",", "."))
        except ValueError:
            number = math.nan
        if not low <= number <= high:
            raise argparse.ArgumentTypeError(f"expected {low:g} to {high:,}, not {text!r}")
        return number

    return convert
