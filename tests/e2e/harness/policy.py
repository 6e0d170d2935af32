"""Site folders and made-up nodes, for the tests of policies."""

import os
from pathlib import Path

from programs import BUILD, CHECKOUT, RANKRUN

from .site import Site

EXAMPLES = CHECKOUT / "examples/policy"
RANKCTL = RANKRUN.with_name("rankctl")
PLUGIN = Path(os.environ.get("RANKRUN_SPANK_PLUGIN", BUILD / "lib/spank_rankrun.so"))


def site_policy(site: Site, text: str, name: str = "policy.toml") -> Path:
    """Writes a file of the site's folder, and makes rankrun look there."""
    folder = site.directory / "site"
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    site.write(f"site/{name}", text)
    site.environment["RANKRUN_SITE_DIR"] = str(folder)
    return folder


def fake_node(site: Site, cpus: int, contexts: int = 0, device: str = "hfi1_0") -> Path:
    """A sysfs tree with one working fabric device, and one whose port is down."""
    root = site.directory / "sys"
    files = {"devices/system/cpu/online": f"0-{cpus - 1}"}
    for name, state in ((device, "4: ACTIVE"), ("hfi1_9", "1: DOWN")):
        files |= {f"class/infiniband/{name}/nctxts": str(contexts),
                  f"class/infiniband/{name}/ports/1/state": state}
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text + "\n")
    return root


def variables_of(pid: int | str) -> dict[str, str]:
    entries = Path(f"/proc/{pid}/environ").read_text().split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)
