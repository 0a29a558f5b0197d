"""Print, as pip constraints, the lowest version that pyproject.toml allows of each library that the package uses.

PyTorch keeps its version from constraints.txt, since another would be a download of several gigabytes.
"""

import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
TOOLS = ("docs", "dev")

project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
extras = [group for name, group in project["optional-dependencies"].items() if name not in TOOLS]
for group in (project["dependencies"], *extras):
    for requirement in group:
        floor = re.match(r"(?P<name>[\w.-]+)>=(?P<version>[\w.]+)", requirement)
        if floor is None:
            sys.exit(f"pyproject.toml: {requirement} needs a lowest version, as in name>=1.2")
        if floor["name"] != "torch":
            print(f"{floor['name']}=={floor['version']}")
print(*re.findall(r"^torch==.+", (ROOT / "constraints.txt").read_text(), re.MULTILINE))
