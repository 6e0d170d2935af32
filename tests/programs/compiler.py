"""Compiles the C programs of this folder on demand, and keeps the results."""

import functools
import hashlib
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from .paths import CACHE, SOURCES

C_FLAGS = ("-O2", "-Wall", "-Wextra", "-D_GNU_SOURCE")


class Unavailable(Exception):
    """This machine lacks something that a test or benchmark needs. The message says what."""


def require_command(name: str) -> str:
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if path is None:
        raise Unavailable(f"{name} is not installed; run tools/install-deps test")
    return path


def compile_program(name: str, variant: str, compiler: Sequence[str]) -> str:
    """The path of NAME.c as built by `compiler`, a command followed by its flags."""
    source = SOURCES / f"{name}.c"
    headers = [header.read_text() for header in sorted(SOURCES.glob("*.h"))]
    inputs = [source.read_text(), *headers, *compiler, *C_FLAGS]
    binary = CACHE / variant / name
    stamp = binary.with_suffix("." + hashlib.sha256(repr(inputs).encode()).hexdigest()[:16])
    if stamp.exists() and binary.exists():
        return str(binary)

    binary.parent.mkdir(parents=True, exist_ok=True)
    unfinished = binary.with_name(f".{name}.{os.getpid()}")  # Test workers may compile at once.
    subprocess.run([require_command(compiler[0]), *C_FLAGS, source, "-o", unfinished,
                    *compiler[1:]], check=True)
    unfinished.replace(binary)
    for old_stamp in binary.parent.glob(f"{name}.*"):
        old_stamp.unlink(missing_ok=True)
    stamp.touch()
    return str(binary)


def _library_flags(name: str) -> list[str]:
    if name == "fake_cpus":
        return ["-shared", "-fPIC"]
    if name == "pmi2_client":
        if not Path("/usr/include/slurm/pmi2.h").exists():
            raise Unavailable("Slurm's libpmi2 is not installed; run tools/install-deps test")
        return ["-lpmi2"]
    if name.startswith("pmix_"):
        query = [require_command("pkg-config"), "--cflags", "--libs", "pmix"]
        return subprocess.check_output(query, text=True).split()
    return []


@functools.cache
def program(name: str) -> str:
    """The path of a program that needs no MPI library, such as "line_writer"."""
    return compile_program(name, "plain", ["cc", *_library_flags(name)])
