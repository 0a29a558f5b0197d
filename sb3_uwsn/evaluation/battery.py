"""What a run's spending would take from a battery at a given traffic. It is a budget, and no forecast."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sb3_uwsn.errors import InputError
from sb3_uwsn.evaluation.statistics import DAY
from sb3_uwsn.evaluation.tally import Run
from sb3_uwsn.scenario.settings import Scenario

PASSES_PER_DAY = 24.0

SHELF_YEARS = 5
"""An assumption: past this, a pack's own ageing ends its life, whatever is drawn from it."""


def checked_passes_per_day(scenario: Scenario, passes_per_day: float | None) -> float:
    """The traffic for a battery estimate, which must fit in a day."""
    if scenario.task != "track" and passes_per_day is not None:
        setting = "watch.quiet_time" if scenario.task == "watch" else "traffic.n_targets"
        raise InputError(f"passes_per_day: this task simulates its own traffic; set {setting} instead")
    most = DAY / (scenario.n_steps * scenario.step_time)
    if passes_per_day is None:
        return min(PASSES_PER_DAY, most)
    if not 0 <= passes_per_day <= most:
        raise InputError(f"passes_per_day should be from 0 to {most:.6g}, which fill the day; got {passes_per_day}")
    return passes_per_day


def battery_budget(scenario: Scenario, run: Run, passes_per_day: float, node_names: Sequence[str]) -> dict[str, Any]:
    """One row of ``Results.battery_life``: ``days = usable capacity / (idling + traffic * spending per pass)``."""
    if scenario.ends_at == "first_death" and scenario.n_passes > 1:
        node = "first exhausted"
        spent = run.most_spent.sum()
    elif scenario.layout == "random":
        node = "average"
        spent = run.spent.mean()
    else:
        busiest = int(run.spent.argmax())
        node = node_names[busiest] if node_names else str(busiest)
        spent = run.spent[busiest]

    battery = scenario.battery
    usable = battery.capacity * (1 - battery.member_reserve)
    idle = battery.idle_power * DAY
    runs_per_day = passes_per_day * scenario.n_steps / run.passes["steps"].sum()
    drain = idle + runs_per_day * spent
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "days": usable / drain,
            "node": node,
            "idle_share": idle / drain,
            "average_node_days": usable / (idle + runs_per_day * run.spent.mean()),
            "passes_per_day": passes_per_day,
            "drain": drain,
            "past_shelf_life": bool(usable / drain > SHELF_YEARS * 365),
            "listening_days": usable / (drain + scenario.modem.receive_power * DAY),
        }
