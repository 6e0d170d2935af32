"""The manual's pages, and the examples in them."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from programs import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]

BLOCK = re.compile(r"^```(?P<language>\w*)\n(?P<fenced>.*?)^```"
                   r"|(?<=\n\n)(?P<indented> {4}[^\n]*\n(?:\n* {4}[^\n]*\n)*)", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Example:
    """One command with the output that is shown for it, if any, or a whole block of another kind."""
    page: str
    text: str
    language: str = ""
    output: str | None = None

    def __str__(self) -> str:
        return f"{self.page}: {self.text.splitlines()[0]}"

    def shows(self, actual: str) -> bool:
        """A line of "..." in the example stands for any lines."""
        pieces = re.split(r"(?m)^ *\.\.\.\n", self.output or "")
        return re.fullmatch(r"(?:.*\n)*".join(map(re.escape, pieces)), actual) is not None


def _examples_in(page: str, language: str, block: str) -> list[Example]:
    if block.startswith("$ "):
        sessions = (session.partition("\n") for session in re.split(r"(?m)^\$ ", block)[1:])
        return [Example(page, command, "command", output) for command, _, output in sessions]
    if language == "" and re.match(r"rank(run|ctl) (?!\()", block):
        return [Example(page, re.sub(r" +# .*", "", line), "command") for line in block.splitlines() if line]
    return [Example(page, block, language)]


def examples() -> list[Example]:
    return [example for page in PAGES for block in BLOCK.finditer(page.read_text())
            for example in _examples_in(page.name, block["language"] or "",
                                        block["fenced"] or textwrap.dedent(block["indented"]))]


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
