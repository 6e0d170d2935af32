"""The large programs that "tools/install-deps frameworks" installs."""

from pathlib import Path

from programs import DEPS, Unavailable


def installed(prefix: str, program: str = "python") -> Path:
    path = DEPS / prefix / "bin" / program
    if not path.exists():
        raise Unavailable(f"there is no {path}; run tools/install-deps frameworks")
    return path
