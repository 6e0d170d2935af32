"""Where the tests and benchmarks find things, and the variables that say otherwise."""

import os
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
CHECKOUT = SOURCES.parents[1]
CACHE = CHECKOUT / "build" / "test-programs"
DEPS = Path(os.environ.get("RANKRUN_DEPS") or "/opt/rankrun-deps").resolve()
RANKRUN = Path(os.environ.get("RANKRUN") or CHECKOUT / "build/bin/rankrun").resolve()
BUILD = RANKRUN.parents[1] if RANKRUN.parent.name == "bin" else RANKRUN.parent
