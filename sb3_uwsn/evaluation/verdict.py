"""Who did best, in plain sentences. A difference whose interval holds zero is never called a win."""

import pandas as pd

from sb3_uwsn.evaluation.diagnosis import MOST_OUTLIVED, is_capped, is_underconfident, track_fault
from sb3_uwsn.evaluation.equal_terms import equal_terms
from sb3_uwsn.evaluation.export import cell
from sb3_uwsn.evaluation.measurements import Measurements
from sb3_uwsn.evaluation.modems import IDEALISED
from sb3_uwsn.evaluation.statistics import METRICS
from sb3_uwsn.evaluation.tally import Run

_BEST = {
    "life": "Longest life",
    "rmse": "Lowest error",
    "energy": "Least energy as set",
    "cost": "Best balance of the two, as the reward weighs them",
}


def verdict(results: Measurements) -> list[str]:
    """What cannot be judged; one scheduler against the baseline, on equal terms first; and the best on each count."""
    sentences = cautions(results)
    sound = [name for name, run in results.runs.items() if not track_fault(results.scenario, run)]
    rivals = [name for name in sound if name not in results.references]
    challengers = [name for name in rivals if name != results.baseline]
    if results.baseline in sound and challengers:
        sentences += _against_baseline(results, challengers)
    if len(rivals) > 1:
        metrics = _metrics(results, rivals)
        if not results.open_ended and not any(is_underconfident(results.scenario, results.runs[x]) for x in rivals):
            metrics.append("cost")
        sentences += [_best(results, rivals, metric) for metric in metrics]
    elif rivals and not challengers and len(sound) == len(results.runs):
        sentences.append(f"Only {results.baseline} was run{' as a rival' * (len(sound) > 1)}, so nothing is ranked.")
    if references := [name for name in sound if name in results.references]:
        sentences.append(f"Not ranked, for ignoring the cluster size: {', '.join(references)}.")
    return sentences + (_modems(results) if rivals else [])


def cautions(results: Measurements) -> list[str]:
    """What a reader must know before the figures: broken tracks, and lives that hit the cap."""
    return _broken_tracks(results) + _capped_lives(results) + _wide_spreads(results)


def unmatched(results: Measurements) -> list[str]:
    """Why schedulers with a sound track have no figure on equal terms."""
    table = equal_terms(results)
    if track_fault(results.scenario, results.runs[results.baseline]):
        return []
    sound = [name for name in table.index if not track_fault(results.scenario, results.runs[name])]
    return [f"No figure on equal terms for {name}: {why}." for name, why in table["withheld"][sound].items() if why]


def _broken_tracks(results: Measurements) -> list[str]:
    found = {name: track_fault(results.scenario, run, results.tracker_name) for name, run in results.runs.items()}
    faults = {name: fault for name, fault in found.items() if fault}
    sentences = []
    for advice in dict.fromkeys(fault.advice for fault in faults.values()):
        names = [name for name, fault in faults.items() if fault.advice == advice]
        example = results.baseline if results.baseline in names else names[0]
        whom = "" if len(names) == len(results.runs) else f" on {', '.join(names)}"
        sentences.append(f"No verdict{whom}: with {example}, {faults[example].symptom}. {advice}")
    return sentences


def _capped_lives(results: Measurements) -> list[str]:
    shares = {name: run.outlived for name, run in results.runs.items() if run.outlived > 0}
    if not (shares and results.open_ended):
        return []
    listed = ", ".join(f"{100 * share:.3g}% with {name}" for name, share in shares.items())
    cap = f"the cap of {results.scenario.n_passes:,} passes"
    advice = "Raise n_passes"
    if any(_is_cut_short(results, run) for run in results.runs.values()):
        cap = "the env's time limit"
        advice = "Raise that limit"
    finding = f"networks were still alive at {cap} ({listed})"
    if max(shares.values()) <= MOST_OUTLIVED:
        return [f"A few {finding}, so those lives are a little understated."]
    return [f"No verdict on life: {finding}. {advice}, or lower battery.capacity."]


def _is_cut_short(results: Measurements, run: Run) -> bool:
    """Whether a wrapper truncated an episode before its passes ran out."""
    last = run.passes[run.passes["truncated"]]
    return bool((~last["complete"] | (last["number"] + 1 < results.scenario.n_passes)).any())


def _wide_spreads(results: Measurements) -> list[str]:
    scenario = results.scenario
    run = results.runs[results.baseline]
    if track_fault(scenario, run) or not is_underconfident(scenario, run):
        return []
    nees = results.summary.loc[results.baseline, "nees"]
    suspects = results.tracker_name or "target.process_noise and filter.compass_sd_deg"
    return [
        f"The filter's spread is far wider than its error, with a NEES of {nees:.2f} where {scenario.dimensions} is "
        f"honest, so the cost is not ranked. Check {suspects}."
    ]


def _metrics(results: Measurements, names: list[str]) -> list[str]:
    has_lives = results.open_ended and not any(is_capped(results.runs[name]) for name in names)
    return ["life", "rmse", "energy"] if has_lives else ["rmse", "energy"]


def _against_baseline(results: Measurements, challengers: list[str]) -> list[str]:
    """The first challenger on equal terms and as it was set. If it has no match, the first that has one leads."""
    table = equal_terms(results)
    first = challengers[0]
    sentences = []
    if matched := [name for name in challengers if not table.loc[name, "withheld"]]:
        row = table.loc[matched[0]]
        terms = f"At equal {METRICS[row['at']].noun}"
        sentences.append(f"{terms}, {matched[0]} against {results.baseline}: {_change(row, row['metric'])}.")
    differences = results.difference(first)
    changes = [_change(differences.loc[metric], metric) for metric in _metrics(results, [first, results.baseline])]
    sentences.append(f"As each was set, {first} against {results.baseline}: {'; '.join(changes)}.")
    if reason := table.loc[first, "withheld"]:
        sentences[-1] += f" These are not equal terms: {reason}."
    return sentences


def _is_clear(row: pd.Series, column: str) -> bool:
    return bool(row[f"{column}_low"] > 0 or row[f"{column}_high"] < 0)


def _change(row: pd.Series, metric: str) -> str:
    value, interval = cell(row, "percent")
    noun = METRICS[metric].noun
    if not _is_clear(row, "percent"):
        return f"no clear difference in {noun} ({value}%{interval and f', interval {interval}'})"
    down, up = ("shorter", "longer") if metric == "life" else ("lower", "higher")
    return f"{noun} {value.lstrip('+-')}% {down if row['percent'] < 0 else up} (interval {interval})"


def _best(results: Measurements, rivals: list[str], metric: str) -> str:
    values = results.summary.loc[rivals, metric]
    first, *rest = values.sort_values(ascending=not METRICS[metric].more_is_better, kind="stable").index
    close = [name for name in rest if not _is_clear(results.difference(name, first).loc[metric], "diff")]
    return f"{_BEST[metric]}: {first}, " + (f"but not clearly ahead of {', '.join(close)}." if close else "clearly.")


def _modems(results: Measurements) -> list[str]:
    """How much of the energy is a scheduler's to save, and what the first one saves, under each modem."""
    rows = [pd.Series(row) for row in results.modem_rows if "avoidable" in row]
    if not rows:
        return []
    shares = dict.fromkeys(f"{cell(row, 'avoidable').value}% with {_modem_name(row)}" for row in rows)
    sentence = f"The share of {results.baseline}'s energy that a scheduler can save at all is {', '.join(shares)}."
    first = rows[0]["scheduler"]
    own = [row for row in rows if row["scheduler"] == first and not row["withheld"]]
    if own and first != results.baseline:
        metric = "life" if all("life_percent" in row for row in own) else "energy"
        changes = (f"{cell(row, f'{metric}_percent').value}% with {_modem_name(row)}" for row in own)
        sentence += f" In a short run, the {metric} of {first} as set differs by {', '.join(changes)}."
    return [sentence]


def _modem_name(row: pd.Series) -> str:
    return "the idealised modem" if row["modem"] == IDEALISED else row["modem"]
