"""Keeps the latest result of each race, and makes the manual's table and the README's chart of them."""

import json
from dataclasses import asdict
from html import escape
from pathlib import Path
from typing import Any

from programs import BUILD

from .outcome import Standing
from .ratio import Ratio

RESULTS = BUILD / "bench-results.json"
CHARTED = {"true-4": "4 processes that do nothing", "true-256": "256 of them",
           "hello-openmpi4": "Open MPI 4.1 hello, 4 ranks", "hello-openmpi5-32": "Open MPI 5 hello, 32 ranks",
           "hello-4x8": "Open MPI 4.1 hello, 4 hosts x 8", "true-16x4": "16 hosts x 4, over ssh",
           "slurm-16x4": "The same under Slurm", "pool-16x4": "The same in a pool",
           "wireup-16x16": "Wire-up over ssh, 16 hosts x 16", "output-pipe": "400 MB of output, one host",
           "output-4x1": "The same from 4 hosts", "files-4x1": "The same, to a file for each rank"}


def load() -> dict[str, Standing]:
    def standing(fields: dict[str, Any]) -> Standing:
        fields |= {name: Ratio(**fields[name]) for name in ("of_rival", "of_floor") if fields[name]}
        return Standing(**fields)

    stored = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    return {name: standing(fields) for name, fields in stored.items()}


def save(name: str, standing: Standing) -> None:
    RESULTS.write_text(json.dumps({key: asdict(value) for key, value in (load() | {name: standing}).items()}))


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.1f}" if seconds < 0.1 else f"{seconds * 1e3:,.0f}"


def _with_goal(ratio: Ratio | None, goal: float | None) -> str:
    if ratio is None:
        return " | "
    is_missed = goal is not None and round(ratio.median, 2) > goal
    return f"{f'**{ratio}**' if is_missed else ratio} | {goal or ''}"


def table(names: list[str]) -> str:
    rows = ["| Case | rankrun, ms | Fastest other, ms | Ratio | Goal | Floor, ms | Over the floor | Goal "
            "| CPU, ms: ours, other's |", "|---|--:|--:|--:|--:|--:|--:|--:|--:|"]
    results = load()
    for name, it in ((name, results[name]) for name in names if name in results):
        rows.append(f"| `{name}` | {_milliseconds(it.seconds)} "
                    f"| {it.rival}: {_milliseconds(it.rival_seconds)} "
                    f"| {_with_goal(it.of_rival, it.goal)} | {_milliseconds(it.floor_seconds)} "
                    f"| {_with_goal(it.of_floor, it.floor_goal)} "
                    f"| {_milliseconds(it.cpu_seconds)}, {_milliseconds(it.rival_cpu_seconds)} |")
    return "\n".join(rows)


def draw_chart(path: Path) -> None:
    """A bar for each race: rankrun's time, where the fastest other launcher's is the full width."""
    left, full, top, step, width = 230, 240, 44, 24, 850
    results = load()
    rows = [(label, results[name]) for name, label in CHARTED.items() if name in results]
    longest = round(full * max([1, *(it.of_rival.high for _, it in rows)]))
    height = top + step * len(rows) + 10
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
             'font-family="sans-serif" font-size="13">',
             f'<rect width="{width}" height="{height}" fill="white"/>',
             f'<text x="{left}" y="22">rankrun\'s time (blue), as a share of the fastest other '
             "launcher's (grey)</text>"]
    for number, (label, it) in enumerate(rows):
        y, ratio = top + step * number, it.of_rival
        parts += [f'<text x="{left - 10}" y="{y + 12}" text-anchor="end">{escape(label)}</text>',
                  f'<rect x="{left}" y="{y}" width="{full}" height="16" fill="#d9d9d9"/>',
                  f'<rect x="{left}" y="{y + 3}" width="{full * ratio.median:.0f}" height="10" '
                  'fill="#1f6fb5"/>',
                  f'<path d="M{left + full * ratio.low:.0f} {y + 8}H{left + full * ratio.high:.0f}" '
                  'stroke="black"/>',
                  f'<text x="{left + longest + 10}" y="{y + 12}">{ratio.median:.2f} of {escape(it.rival)} '
                  f"({_milliseconds(it.seconds)} ms)</text>"]
    path.write_text("\n".join([*parts, "</svg>\n"]))
