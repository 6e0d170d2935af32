"""Every benchmark, with its goal. Each module here has a table called CASES; to add one, add a row."""

import importlib
import pkgutil

from ..gauges import Gauge
from ..race import Race

CASES: dict[str, Race | Gauge] = {
    name: case
    for module in pkgutil.iter_modules(__path__)
    for name, case in importlib.import_module(f"{__name__}.{module.name}").CASES.items()
}
