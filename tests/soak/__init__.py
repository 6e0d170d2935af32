"""The soak: random launches with random faults, each judged by the manual. See README.md."""

from .lane import Lane
from .launch import run_launch
from .oracle import COUNTERS, Finding
from .scenario import Scenario, draw

__all__ = ["COUNTERS", "Finding", "Lane", "Scenario", "draw", "run_launch"]
