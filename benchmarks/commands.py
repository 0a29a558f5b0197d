"""Start-up, and whole jobs at their usual size and at ten times it, with peak memory. Each runs in a new process.

Usage: commands.py. The zoo's rows need the extra ``zoo``.
"""

import timing  # noqa: F401, I001 (it sets the threads of the child processes)

import os
import random
import subprocess
import sys
import tempfile
import time

COMMAND = (sys.executable, "-m", "sb3_uwsn")
STEP_ONCE = "import gymnasium as gym, sb3_uwsn; env = gym.make('UWSNTrack-v0'); env.reset(); env.step(0)"

# Jobs print the seconds of their own work, which leaves imports out.
TIMED = "import time; {setup}; start = time.perf_counter(); {work}; print(time.perf_counter() - start)"
COMPARE = "from sb3_uwsn import compare; names = ['dp', 'pretrained']; compare(names, n_episodes=2)"
JOBS = {
    "compare, episodes": (COMPARE, "compare(names, n_episodes={n}).table", 100),
    "compare, episodes, large": (COMPARE, "compare(names, n_episodes={n}).table", 3000),
    "compare, steps a pass": (
        COMPARE,
        "compare(names, n_episodes=100, n_steps={n}, target=dict(speed=0.1, process_noise=0)).table",
        300,
    ),
    "gym.make, steps": (STEP_ONCE, "[0 for _ in range({n}) if env.step(0)[2] and not env.reset()]", 100_000),
    "learn, steps": (
        "from sb3_uwsn import D3QNPER; D3QNPER('MlpPolicy', 'UWSNTrack-v0').learn(1100)",
        "D3QNPER('MlpPolicy', 'UWSNTrack-v0').learn({n})",
        5000,
    ),
}
COMMANDS = {
    "sb3-uwsn compare, rules": (("compare", "greedy", "dp", "--episodes"), 100),
    "sb3-uwsn compare, a model": (("compare", "pretrained", "greedy", "--episodes"), 100),
    "sb3-uwsn demo, steps": (("demo", "--episodes", "100", "--steps"), 5000),
    "sb3-uwsn train, steps": (("train", "--algo", "d3qn_per", "--env", "UWSNTrack-v0", "--verbose", "0", "-n"), 5000),
}


def run(*command, **variables):
    """The wall time in s, the peak memory in MB, and the output of a command that runs in an empty folder."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=os.environ | variables, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        if status:
            sys.exit(f"{' '.join(command)} failed:\n{output.read()}")
        return seconds, usage.ru_maxrss / 1024, output.read()


def quickest(*command):
    return min(run(*command)[0] for _ in range(4))


def start_up():
    with tempfile.TemporaryDirectory() as cache:
        print(f"first compilation: {run(sys.executable, '-c', STEP_ONCE, NUMBA_CACHE_DIR=cache)[0]:.1f} s")
    rules = (*COMMAND, "compare", "greedy", "dp")
    print(f"sb3-uwsn compare greedy dp: {quickest(*rules):.2f} s")
    unseen = [run(*rules, "--set", f"field_size={random.uniform(950, 1050)}")[0] for _ in range(4)]
    print(f"the same on a scenario that this machine has not met: {min(unseen):.2f} s")
    print(f"sb3-uwsn --help: {quickest(*COMMAND, '--help'):.2f} s")
    sb3 = "import stable_baselines3"
    for name, code in {"import SB3": sb3, "import, make and step": STEP_ONCE, "both": f"{sb3}; {STEP_ONCE}"}.items():
        print(f"{name}: {quickest(sys.executable, '-c', code):.2f} s", flush=True)


def show(name, n, small, large):
    sizes = f"{n:,}: {small[0]:.2f} s, {small[1]:.0f} MB; {10 * n:,}: {large[0]:.2f} s, {large[1]:.0f} MB"
    print(f"{name:28} {sizes}; {large[0] / small[0]:.1f} x the time", flush=True)


def scaling():
    for name, (setup, work, n) in JOBS.items():
        runs = [run(sys.executable, "-c", TIMED.format(setup=setup, work=work.format(n=size))) for size in (n, 10 * n)]
        show(name, n, *((float(output.split()[-1]), memory) for _, memory, output in runs))
    for name, (arguments, n) in COMMANDS.items():
        show(name, n, *(run(*COMMAND, *arguments, str(size)) for size in (n, 10 * n)))


if __name__ == "__main__":
    start_up()
    scaling()
