"""The differential test: random launches under a real launcher and under rankrun. See README.md."""

from .case import Case, Part
from .generator import LAUNCHERS, draw
from .stage import Stage
from .trial import Verdict, try_case

__all__ = ["LAUNCHERS", "Case", "Part", "Stage", "Verdict", "draw", "try_case"]
