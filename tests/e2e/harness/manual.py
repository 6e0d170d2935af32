"""The manual's pages, and the examples in them."""

import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from programs import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]

# Their sessions are steps that build on each other, and test_getting_started.py follows them.
TUTORIALS = ("README.md", "getting-started.md")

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

    def shows(self, actual: str, steady: Callable[[str], str] = str) -> bool:
        """Whether `actual` is the command's output, or the block's text. A line of "..." in the example
        stands for any lines. Both sides first pass through `steady`, to lose what differs between runs."""
        shown = self.text if self.output is None else self.output
        pieces = re.split(r"(?m)^ *\.\.\.\n", steady(shown))
        return re.fullmatch(r"(?:.*\n)*".join(map(re.escape, pieces)), steady(actual)) is not None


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


def tutorial(page: str) -> list[Example]:
    """The commands that `page` shows with their output, in order."""
    return [example for example in examples() if example.page == page and example.output is not None]


def documented(words: str) -> Example:
    """The one block that has these words, and is neither a session nor a list of launches."""
    found = [example for example in examples() if example.language != "command" and words in example.text]
    assert len(found) == 1, f"the manual has {len(found)} blocks with {words!r}"
    return found[0]


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
