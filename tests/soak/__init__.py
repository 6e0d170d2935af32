"""The soak: random launches with random faults, each judged by the manual. See README.md."""

import random

from .lane import Lane
from .launch import run_scenario
from .oracle import COUNTERS, Finding, Outcome
from .restart_plan import RestartPlan, draw_restarts
from .restarts import run_restarts
from .scenario import Scenario, draw_scenario

__all__ = ["COUNTERS", "Finding", "Lane", "RestartPlan", "Scenario", "draw", "run_launch"]

SHARE_OF_RESTARTS = 0.06


def draw(seed: int, number: int) -> Scenario | RestartPlan:
    chance = random.Random(f"{seed}/{number}/restarts")
    return draw_restarts(chance) if chance.random() < SHARE_OF_RESTARTS else draw_scenario(seed, number)


def run_launch(lane: Lane, drawn: Scenario | RestartPlan) -> Outcome:
    return run_restarts(lane, drawn) if isinstance(drawn, RestartPlan) else run_scenario(lane, drawn)
