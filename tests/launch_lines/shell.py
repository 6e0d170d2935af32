"""Splits a job script into simple commands, much as a shell would, and runs nothing.

A variable that the script sets to plain text is expanded. Any other variable, and every `$(...)`, becomes the
mark UNKNOWN. Each line is read alone, so that a quote which is never closed spoils only that line.
"""

import re
from collections.abc import Iterator

UNKNOWN = "\ue000"
"""Stands for text that only a run of the script could tell."""

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
DECLARATIONS = {"export", "local", "readonly", "declare", "set"}
# By its name, such a variable holds options, so that leaving it out leaves a whole command.
HOLDS_OPTIONS = re.compile(r"opt|arg|flag|param|extra|mca|setting", re.IGNORECASE)
# A template's placeholder: {{ x }}, <%= x %>, {x}, @X@, %(x)s or <x>.
PLACEHOLDER = re.compile(r"(?<!\$)\{\{.*?\}\}|<%.*?%>|(?<!\$)\{[\w.\[\]]*\}|@\w+@|%\(\w+\)[sd]|<[\w -]+>")
VARIABLE = re.compile(r"\$([A-Za-z_]\w*|[\d@*#?$!])")
PLAIN_TEXT = re.compile(r"[\w./=,:+-]+")
REDIRECTION = re.compile(r"(&>>?|>[>|]?&?|<<?<?&?)\s*")


def _closing(line: str, opening: int) -> int:
    """The position of the bracket that closes the one at `opening`, or the end of the line."""
    brackets = {"(": "()", "{": "{}", "[": "[]"}[line[opening]]
    depth = 0
    for position in range(opening, len(line)):
        if line[position] in brackets:
            depth += 1 if line[position] == brackets[0] else -1
        if depth == 0:
            return position
    return len(line)


class _LineReader:
    """Reads one line. `commands` then holds its simple commands, those inside `$(...)` included."""

    def __init__(self, line: str, variables: dict[str, str]) -> None:
        self.commands: list[list[str]] = []
        self._line, self._variables, self._position = line, variables, 0
        self._words: list[str] = []
        self._word: str | None = None
        self._word_is_redirected_to = False
        while self._position < len(line) and not (line[self._position] == "#" and self._word is None):
            self._step()
        self._end_command()

    def _step(self) -> None:
        character = self._line[self._position]
        if plain := PLAIN_TEXT.match(self._line, self._position):
            self._add(plain[0])
            self._position = plain.end()
        elif redirection := REDIRECTION.match(self._line, self._position):
            if self._word is not None and self._word.isdigit():
                self._word = None
            self._end_word()
            self._word_is_redirected_to = True
            self._position = redirection.end()
        elif character in "$`":
            self._add_unquoted(self._expansion())
        elif character == '"':
            self._add(self._double_quoted())
        elif character == "'":
            text = self._line[self._position + 1:].partition("'")[0]
            self._add(text)
            self._position += len(text) + 2
        elif character == "\\":
            self._add(self._line[self._position + 1:self._position + 2])
            self._position += 2
        elif character == "(" and ASSIGNMENT.fullmatch(self._word or ""):
            self._add(UNKNOWN)  # An array.
            self._position = _closing(self._line, self._position) + 1
        else:
            if character in ";&|()":
                self._end_command()
            elif character.isspace():
                self._end_word()
            else:
                self._add(character)
            self._position += 1

    def _double_quoted(self) -> str:
        text = ""
        self._position += 1
        while self._position < len(self._line) and self._line[self._position] != '"':
            if self._line[self._position] in "$`":
                text += self._expansion()
                continue
            if self._line[self._position] == "\\":
                self._position += 1
            text += self._line[self._position:self._position + 1]
            self._position += 1
        self._position += 1
        return text

    def _expansion(self) -> str:
        line, start = self._line, self._position
        if variable := VARIABLE.match(line, start):
            self._position = variable.end()
            return self._value(variable[1])
        if line[start] == "`":
            inner = line[start + 1:].partition("`")[0]
            self._position = start + len(inner) + 2
        elif line[start + 1:start + 2] in ("(", "{", "["):
            self._position = _closing(line, start + 1) + 1
            inner = line[start + 2:self._position - 1]
            if line[start + 1] == "{":
                return self._value(inner)
        else:
            self._position += 1
            return "$"
        self.commands += _LineReader(inner, dict(self._variables)).commands
        return UNKNOWN

    def _value(self, name: str) -> str:
        if name in self._variables:
            return self._variables[name]
        stands_alone = self._word is None and not (self._words and self._words[-1].startswith("-"))
        return "" if stands_alone and HOLDS_OPTIONS.search(name) else UNKNOWN

    def _add(self, text: str) -> None:
        self._word = (self._word or "") + text

    def _add_unquoted(self, text: str) -> None:
        if ASSIGNMENT.fullmatch(self._word or "") and self._only_assigns(self._words):
            self._add(text)
            return
        for number, part in enumerate(re.split(r"\s+", text)):
            if number > 0:
                self._end_word()
            if part:
                self._add(part)

    @staticmethod
    def _only_assigns(words: list[str]) -> bool:
        return all(word in DECLARATIONS or ASSIGNMENT.fullmatch(word) for word in words)

    def _end_word(self) -> None:
        if self._word is None:
            return
        if not self._word_is_redirected_to:
            self._words.append(self._word)
        self._word, self._word_is_redirected_to = None, False

    def _end_command(self) -> None:
        self._end_word()
        if self._only_assigns(self._words):
            for assignment in filter(None, map(ASSIGNMENT.fullmatch, self._words)):
                self._variables[assignment[1]] = assignment[2] if len(assignment[2]) < 2000 else UNKNOWN
        else:
            self.commands.append(self._words)
        self._words = []


def simple_commands(script: str) -> Iterator[list[str]]:
    """The words of each command, without its redirections."""
    variables: dict[str, str] = {}
    uncommented = re.sub(r"(?m)^[ \t]*#.*$", "", script.replace("\r", ""))
    # A script that writes another one escapes the other's variables.
    for line in uncommented.replace("\\\n", "").replace("\\$", "$").split("\n"):
        yield from _LineReader(PLACEHOLDER.sub(UNKNOWN, line), variables).commands
