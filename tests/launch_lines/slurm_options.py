"""Reads an srun line as Slurm does, by the table of options in Slurm's own source."""

import re
from collections.abc import Sequence
from pathlib import Path

# Options of the Pyxis plugin that take a value. A site's srun lists its plugins' options in --help.
PLUGIN_OPTIONS = [f"--container-{name}" for name in ("image", "mounts", "name", "workdir", "save", "env")]


class SlurmOptions:
    def __init__(self, source: Path) -> None:
        """`source` is src/common/slurm_opt.c."""
        self._long = dict.fromkeys(PLUGIN_OPTIONS, "required")
        self._short: dict[str, str] = {}
        for entry in re.findall(r"static slurm_cli_opt_t \w+ = \{(.*?)\n\};", source.read_text(), re.DOTALL):
            name = re.search(r'\.name = "(.*?)"', entry)
            value = re.search(r"\.has_arg = (\w+)_argument", entry)
            letter = re.search(r"\.val = '(\w)'", entry)
            if not value or not re.search(r"\.set_func(_srun)? =", entry):
                continue
            if name:
                self._long[f"--{name[1]}"] = value[1]
            if letter:
                self._short[letter[1]] = value[1]

    def program(self, arguments: Sequence[str]) -> str | None:
        """The word after the options. None if there is none, or if Slurm lacks one of the letters."""
        words = iter(arguments)
        for word in words:
            if word == "--":
                return next(words, None)
            if word == ":":
                continue
            if not word.startswith("-") or word == "-":
                return word
            is_long = word.startswith("--")
            takes_next = self._long_takes_next(word) if is_long else self._letters_take_next(word)
            if takes_next is None:
                return None
            if takes_next:
                next(words, None)
        return None

    def _long_takes_next(self, word: str) -> bool:
        meanings = [word] if word in self._long else [name for name in self._long if name.startswith(word)]
        return bool(meanings) and self._long[meanings[0]] == "required"

    def _letters_take_next(self, word: str) -> bool | None:
        for position, letter in enumerate(word[1:], start=2):
            if letter not in self._short:
                return None
            if self._short[letter] != "no":
                return self._short[letter] == "required" and position == len(word)
        return False
