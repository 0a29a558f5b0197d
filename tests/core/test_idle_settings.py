"""A setting takes effect, or is refused, or is named."""

import gymnasium as gym
import numpy as np
import pytest

from sb3_uwsn import ENV_IDS, Scenario, ScenarioError
from sb3_uwsn.evaluation.modems import REAL, with_modem
from sb3_uwsn.scenario import idle
from sb3_uwsn.scenario.presets import EXAMPLES, resolve, resolve_live

from .harness import fly, started

NODES = [(0, 0, 50), (150, 0, 50), (0, 150, 50), (150, 150, 50)]
IDLE = {
    "n_nodes": ({"layout": NODES}, {"n_nodes": 20}),
    "field_size": ({"layout": NODES}, {"field_size": 500}),
    "node_depth": ({"layout": NODES}, {"node_depth": 10}),
    "origin": ({}, {"origin": [50, 1]}),
    "vessels": ({}, {"vessels": "test"}),
    "pass_gap": ({}, {"pass_gap": 5}),
    "filter.gate": ({}, {"filter": {"gate": 2}}),
    "filter.compass_sd_deg": ({}, {"filter": {"compass_sd_deg": 2}}),
    "filter.cue_position_sd": ({"filter": {"start": "bearings"}}, {"filter": {"cue_position_sd": 2}}),
    "reward.calibration_weight": ({}, {"reward": {"calibration_weight": 0.7}}),
    "reward.settlement_scale": ({}, {"reward": {"settlement_scale": 2}}),
    "reward.energy_weight": ({"reward": {"kind": "paper"}}, {"reward": {"energy_weight": 2}}),
    "faults.bias_deg": ({}, {"faults": {"bias_deg": 2}}),
    "faults.drift_speed": ({}, {"faults": {"drift_speed": 2}}),
    "target.turn_time": ({}, {"target": {"turn_time": 2}}),
    "target.dive_speed": ({}, {"target": {"dive_speed": 2}}),
    "target.dive_noise": ({}, {"target": {"dive_noise": 2}}),
    "sea.sound_speed": ({}, {"sea": {"sound_speed": 1400}}),
    "modem.frequency": ({"modem": "micromodem"}, {"modem": {"frequency": 2000}}),
}


@pytest.fixture(autouse=True)
def fresh_warnings():
    idle.SAID.clear()


@pytest.mark.parametrize("key", IDLE)
def test_an_idle_setting_is_named_and_is_really_idle(key, caplog):
    base, change = IDLE[key]
    without = fly(started(3, scenario=base)).outcomes
    assert not caplog.messages
    np.testing.assert_array_equal(fly(started(3, scenario=base, **change)).outcomes["spread"], without["spread"])
    assert [message.partition(":")[0] for message in caplog.messages] == [key]


def test_a_layout_file_overrides_n_nodes_and_says_so(tmp_path, caplog):
    (tmp_path / "nodes").write_text("x,y\n0,0\n100,0\n0,100\n")
    (path := tmp_path / "sea.yaml").write_text("layout: nodes\nn_nodes: 20")
    assert started(scenario=path).site.n_nodes == 3
    assert "n_nodes: 20 is not used" in caplog.text


def test_node_depth_takes_effect_where_the_layout_has_no_depths(caplog):
    depths = started(20, layout=np.array(NODES)[:, :2], node_depth=[200, 300]).networks.nodes["depth"]
    assert 200 < depths.min() < 210 and 290 < depths.max() < 300
    assert not caplog.messages


def test_a_belief_is_idle_where_the_network_has_its_feature_off(caplog):
    resolve(assumed={"faults": {"drift_radius": 5, "drift_speed": 2}, "target": {"turn_time": 3}})
    assert [message.partition(":")[0] for message in caplog.messages] == ["assumed.target.turn_time"]


def test_live_use_names_the_simulated_faults_and_not_its_own_filter(caplog):
    resolve_live({"faults": {"packet_loss": 0.1, "drift_radius": 5}, "filter": {"gate": 4}})
    assert [message.partition(":")[0] for message in caplog.messages] == ["faults.packet_loss"]


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_our_own_settings_and_files_open_quietly(env_id, tmp_path, caplog):
    scenario = resolve(env_id, tracker="plain", layout=NODES)
    for source in (scenario, scenario.model_dump(mode="json")):
        resolve(scenario=source)
    for example in EXAMPLES.glob("*.yaml"):
        resolve(scenario=example.stem, layout=NODES)
    scenario.replace(filter={"gate": 7}).to_yaml(tmp_path / "saved.yaml")
    resolve(scenario=resolve(env_id, tmp_path / "saved.yaml"))
    assert not caplog.messages


def test_an_edit_to_a_saved_file_is_named(tmp_path, caplog):
    Scenario().to_yaml(path := tmp_path / "saved.yaml")
    path.write_text(path.read_text().replace("gate: 3.0", "gate: 5"))
    resolve(scenario=path)
    assert [message.partition(":")[0] for message in caplog.messages] == ["filter.gate"]


@pytest.mark.parametrize("env_id", ENV_IDS[1:])
def test_an_id_that_a_saved_scenario_would_undo_is_refused(env_id, tmp_path):
    Scenario().to_yaml(tmp_path / "saved.yaml")
    with pytest.raises(ScenarioError, match=f"another task than {env_id}"):
        gym.make(env_id, scenario=tmp_path / "saved.yaml")


@pytest.mark.parametrize("modem", [{"report_bits": 2}, {"handover_bits": 8}])
def test_a_packet_too_short_for_its_content_is_refused(modem):
    with pytest.raises(ScenarioError, match="bits cannot carry"):
        started(modem=modem)


@pytest.mark.parametrize("modem", REAL)
def test_a_real_modems_own_powers_are_not_named(modem, caplog):
    resolve(scenario=with_modem(resolve(), modem))
    assert not caplog.messages
