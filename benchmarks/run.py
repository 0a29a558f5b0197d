"""Every timing of docs/speed.md, in half an hour or so. Run it on an idle machine.

Usage: run.py [NAME ...] [--peers-python PYTHON]. Peers that the other interpreter lacks are skipped.
"""

import argparse
import subprocess
import sys
from pathlib import Path

NAMES = ("environments", "features", "schedulers", "learner", "replay", "live", "readers", "sweep", "commands")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--peers-python", default=sys.executable, help="an interpreter with tianshou, sbx-rl and cpprb")
    arguments = parser.parse_args()
    for name in arguments.names or NAMES:
        print(f"\n## {name}", flush=True)
        peers = ["--peers-python", arguments.peers_python] if name in ("learner", "replay") else []
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *peers], check=True)
