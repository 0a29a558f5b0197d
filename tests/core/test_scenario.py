import re
from pathlib import Path

import pandas as pd
import pytest
import yaml
from pydantic import ValidationError

from sb3_uwsn import Scenario, ScenarioError
from sb3_uwsn.cli.options import load_scenario
from sb3_uwsn.scenario.presets import PRESETS, resolve
from sb3_uwsn.scenario.site import load_site

STORED = Path(__file__).parent / "stored" / "scenario_format_1.yaml"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_node": 5}, "'n_node': did you mean 'n_nodes'"),
        ({"sensor": {"rnage": 5}}, "sensor: unknown setting 'rnage': did you mean 'range'"),
        ({"n_nodes": 0}, "n_nodes: should be greater than or equal to 1"),
        ({"n_nodes": True}, "n_nodes: should be a number"),
        ({"step_time": float("nan")}, "step_time: "),
        ({"faults": {"miss_rate": 1.5}}, "miss_rate: should be less than or equal to 1"),
        ({"target": {"speed": [9, 3]}}, "speed: give the lower end first, as [3.0, 9.0]"),
        ({"cluster_size": 11}, "cannot wake 11 of 10; lower it or raise n_candidates"),
        ({"cluster_size": [3, 1]}, "cluster_size: give the least and then the most"),
        ({"cluster_size": [0, 0]}, "cluster_size: "),
        ({"layout": "gird"}, "did you mean 'grid'"),
        ({"modem": "nm4"}, "unknown modem 'nm4': the presets are controlled"),
        ({"modem": "nm3"}, "step_time: 3 reports, their commands and a hand-over take 3.18 s on air"),
        ({"tracker": "fancy"}, "tracker: should be 'plain' or 'calibrating'"),
        ({"miss_rate": 0.1}, "it belongs in a group, as faults: {miss_rate: ...}"),
        ({"sensor": 500}, "sensor: should be a group of settings"),
        ({"step_time": "2 s"}, "step_time: should be a plain number with no unit"),
        ({"field_size": "1000, 500"}, "field_size: should be one number, or two in square brackets"),
        ({"cluster_size": [1, 2, 3]}, "cluster_size: should be one number, or two in square brackets"),
        ({"cluster_size": [True, 3]}, "cluster_size: should be a number"),
        ({"origin": "50.7, -1.3"}, "origin: should be [latitude, longitude]"),
        ({"layout": "hexagonal"}, "give random, grid, line or the path of a file"),
        ({"layout": [[50.71, -1.3], [50.72, -1.31]]}, "these look like degrees"),
        ({"assumed": {"models": {"motion": {"period": 5}}}}, "name the class"),
        ({"version": 2}, "reads format 1, not 2: upgrade"),
    ],
)
def test_an_error_names_the_key_and_the_fix(settings, message):
    with pytest.raises(ScenarioError, match=re.escape(message)):
        Scenario(**settings)


def test_a_frame_is_a_layout_by_the_names_of_its_columns():
    layout = Scenario(layout=pd.DataFrame({"y": [1, 2], "x": [30, 40], "name": ["A", "B"]})).layout
    assert (layout.positions, layout.names) == (((30, 1), (40, 2)), ("A", "B"))


def test_assumed_parameters_change_the_worlds_model():
    motion = {"class": "mine.py:Zigzag", "period": 8, "rate": 2}
    scenario = Scenario(models={"motion": motion}, assumed={"models": {"motion": {"period": 5}}})
    assert scenario.believed().models.motion.values == motion | {"period": 5}


def test_a_scenario_is_frozen_and_hashable():
    scenario = Scenario(target={"speed": 5})
    with pytest.raises(ValidationError, match="frozen"):
        scenario.target.depth = 1
    assert len({scenario, Scenario(target={"speed": [5, 5]}), Scenario()}) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n_nodes: 5\nn_nodes: 6", "'n_nodes' is given twice"),
        ("n_nodes: 5\nN_nodes: 6", "'n_nodes' is given twice"),
        ("step_time: 1:30", "plain number"),
        ("n_nodes: 5\nlayout: {deployed_on: 2013-13-01}", "line 2: month"),
        ("n_nodes: [", "not valid YAML"),
        ("- 1\n- 2", "key: value"),
        ("n_nodez: 5", r"sea\.yaml: unknown setting 'n_nodez'"),
        pytest.param("#" * 1_000_001, "at most 1,000,000 bytes", id="huge"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, message):
    (path := tmp_path / "sea.yaml").write_text(text)
    with pytest.raises(ScenarioError, match=message):
        Scenario.from_yaml(path)


def test_nothing_in_a_file_runs(tmp_path):
    (path := tmp_path / "sea.yaml").write_text(f"n_nodes: !!python/object/apply:os.mkdir ['{tmp_path / 'made'}']")
    with pytest.raises(ScenarioError, match="not valid YAML"):
        Scenario.from_yaml(path)
    assert not (tmp_path / "made").exists()


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ScenarioError, match=r"cannot read .*absent\.yaml"):
        resolve(scenario=tmp_path / "absent.yaml")
    with pytest.raises(ScenarioError, match="one of the examples, bowhead, dasar, dense"):
        resolve(scenario="dens")


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("battery: {idle_power: 1e-3}\nfield_size: 2e3", {"battery": {"idle_power": 0.001}, "field_size": 2000}),
        ("n_steps: 1e3", {"n_steps": 1000}),
        ("n_nodes: 050", {"n_nodes": 50}),
        ("Layout: Grid\nends-at: First death", {"layout": "grid", "ends_at": "first_death"}),
        ("FAULTS: {Miss_rate: 0.5}\nfilter: {start: CUE}", {"faults": {"miss_rate": 0.5}}),
        ("faults:\n#  miss_rate: 0.5", {}),
    ],
)
def test_a_file_as_it_is_typed_means_what_the_clean_settings_do(tmp_path, text, clean):
    (path := tmp_path / "sea.yaml").write_text(text)
    assert resolve("UWSNFaulty-v0", path).model_dump() == resolve("UWSNFaulty-v0", clean).model_dump()


def test_set_changes_one_setting_and_keeps_the_rest():
    layout = load_scenario("UWSNTrack-v0", Path("DASAR"), ["layout.where.site=010"]).layout
    assert layout.where == (("site", ("010",)), ("year", ("2013",)))
    changes = ["tracks.max_gap=100", "tracks=~/ais.csv", "modem=evologics", "modem.range=900"]
    for ordered in (changes, changes[::-1]):
        scenario = load_scenario("UWSNTrack-v0", None, ordered)
        assert (scenario.tracks.path, scenario.tracks.max_gap) == (Path.home() / "ais.csv", 100)
        assert (scenario.modem.bit_rate, scenario.modem.range) == (13_900, 900)
    with pytest.raises(ValueError, match="scenario is no setting"):
        load_scenario("UWSNTrack-v0", None, ["scenario=dense"])


def test_a_million_nodes_need_room():
    with pytest.raises(ScenarioError, match="490,000 nodes would be in range"):
        load_site(Scenario(n_nodes=10**6))
    assert load_site(Scenario(n_nodes=10**6, field_size=125_000)).spacing == 125


@pytest.mark.parametrize("env_id", PRESETS)
def test_a_written_scenario_keeps_its_meaning_with_its_id_and_without(tmp_path, env_id):
    scenario = resolve(env_id, modem="evologics", cluster_size=(0, 4), origin=(50.7, -1.2))
    scenario.to_yaml(tmp_path / "sea.yaml")
    for other in (env_id, "UWSNTrack-v0"):
        assert resolve(other, tmp_path / "sea.yaml").model_dump() == scenario.model_dump()


def test_paths_are_relative_to_the_file(tmp_path):
    (path := tmp_path / "sea.yaml").write_text("layout: nodes.csv\ntracks: {path: data/ships.csv}")
    scenario = Scenario.from_yaml(path)
    assert (scenario.layout.path, scenario.tracks.path) == (tmp_path / "nodes.csv", tmp_path / "data/ships.csv")


def test_a_stored_scenario_of_format_1_opens_whole():
    stored, opened = yaml.safe_load(STORED.read_text()), Scenario.from_yaml(STORED).model_dump(mode="json")
    for key, value in stored.items():
        assert value.items() <= opened[key].items() if isinstance(value, dict) else opened[key] == value


@pytest.mark.parametrize("form", ["dict", "Scenario", "file"])
def test_keywords_override_the_scenario_which_overrides_the_preset(tmp_path, form):
    settings = {"n_passes": 5, "n_nodes": 30, "faults": {"miss_rate": 0.3, "outlier_rate": 0.0}}
    (path := tmp_path / "sea.yaml").write_text(yaml.safe_dump(settings))
    given = {"dict": settings, "Scenario": Scenario(**settings), "file": path}[form]
    scenario = resolve("UWSNFaulty-v0", given, n_nodes=40, faults={"miss_rate": 0.4})
    assert (scenario.tracker, scenario.n_passes, scenario.n_nodes) == ("calibrating", 5, 40)
    assert (scenario.faults.biased_share, scenario.faults.outlier_rate, scenario.faults.miss_rate) == (0.2, 0, 0.4)


def test_a_modem_preset_replaces_the_modem_and_can_be_adjusted():
    scenario = Scenario(modem={"report_bits": 100}, step_time=5).replace(modem="NM3").replace(modem={"range": 1500})
    modem = scenario.modem
    assert (modem.transmit_power, modem.bit_rate, modem.report_bits, modem.range) == (1.5, 463, 256, 1500)
