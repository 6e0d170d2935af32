"""The soak: random launches with random faults, each judged by the manual. See README.md."""

import random

from .lane import Lane
from .launch import run_scenario
from .oracle import COUNTERS, Finding, Outcome
from .restart_plan import RestartPlan, draw_restarts
from .restarts import run_restarts
from .scenario import Scenario, draw_scenario
from .sweep_plan import SweepPlan, draw_sweep
from .sweeps import run_sweep

__all__ = ["COUNTERS", "Finding", "Lane", "RestartPlan", "Scenario", "SweepPlan", "draw", "run_launch"]

SHARE_OF_RESTARTS = 0.06
SHARE_OF_SWEEPS = 0.03


def draw(seed: int, number: int) -> Scenario | RestartPlan | SweepPlan:
    chance = random.Random(f"{seed}/{number}/sweep")
    if chance.random() < SHARE_OF_SWEEPS:
        return draw_sweep(chance)
    chance = random.Random(f"{seed}/{number}/restarts")
    return draw_restarts(chance) if chance.random() < SHARE_OF_RESTARTS else draw_scenario(seed, number)


def run_launch(lane: Lane, drawn: Scenario | RestartPlan | SweepPlan) -> Outcome:
    if isinstance(drawn, SweepPlan):
        return run_sweep(lane, drawn)
    return run_restarts(lane, drawn) if isinstance(drawn, RestartPlan) else run_scenario(lane, drawn)
