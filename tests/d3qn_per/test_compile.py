"""compile=True, with the eager update as the oracle. One test generates C++; the others only trace the graph."""

import shutil
from copy import deepcopy
from functools import wraps

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor import config as inductor_config
from torch.nn.utils import prune

from sb3_uwsn.d3qn_per import D3QNPER, compiling

from .test_drop_in import CHANGES, BatchNormed
from .toys import MaskedDials, Noise, Shelf, small_model, weights

pytestmark = [
    pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler"),
    pytest.mark.filterwarnings("error:Despite compile", "ignore:`torch.jit.script_method`"),
]

IMAGE = spaces.Box(0, 255, (1, 36, 36), np.uint8)
DICT = spaces.Dict({"a": IMAGE, "b": spaces.Discrete(3), "c": spaces.MultiDiscrete([2, 3])})
SGD = {"optimizer_class": th.optim.SGD}
SETTINGS = {"learning_rate": lambda remaining: 0.01 * remaining + 0.001, "train_freq": 4, "gradient_steps": 2}


@pytest.fixture
def graphs(monkeypatch):
    """Counts the graphs, and runs them without generating code."""
    counter = CompileCounterWithBackend("aot_eager")
    real_compile = th.compile

    @wraps(real_compile)
    def compile_cheaply(function, options, **arguments):
        return real_compile(function, backend=counter, **arguments)

    monkeypatch.setattr(th, "compile", compile_cheaply)
    return counter


def assert_trains_as_eager(make_env, train=lambda model: model.learn(40), **settings):
    eager, compiled = (train(small_model(make_env(), compile=on, **SETTINGS | settings)) for on in (False, True))
    th.testing.assert_close(compiled.policy.state_dict(), eager.policy.state_dict(), atol=1e-4, rtol=1e-4)
    priorities = [model.replay_buffer.tree.priorities for model in (compiled, eager)]
    th.testing.assert_close(*priorities, atol=1e-3, rtol=1e-3)
    assert compiled.logger.name_to_value["train/loss"] == pytest.approx(eager.logger.name_to_value["train/loss"], 1e-3)


def test_the_generated_code_trains_as_eager_does():
    assert_trains_as_eager(MaskedDials, n_steps=2, max_grad_norm=0.5)


@pytest.mark.parametrize(
    ("make_env", "settings"),
    [
        (lambda: Noise(DICT), {"policy": "MultiInputPolicy", "n_steps": 3, "double_q": False, "policy_kwargs": SGD}),
        (Shelf, {}),
        (Noise, {"policy_kwargs": {"features_extractor_class": BatchNormed, "optimizer_class": th.optim.RMSprop}}),
    ],
)
def test_one_graph_trains_as_eager_does_while_the_schedules_move(make_env, settings, graphs):
    assert_trains_as_eager(make_env, **settings)
    assert graphs.frame_count == 1


def test_a_graph_lasts_through_later_runs_and_a_loaded_model_gets_its_own(graphs, tmp_path):
    def train(model):
        model.learn(24).save(tmp_path / "model")
        model.gamma = 0.5
        model.learn(24).set_parameters(tmp_path / "model")
        model.train(2, model.batch_size)
        loaded = D3QNPER.load(tmp_path / "model", Noise(), device="cpu")
        assert loaded.compile == model.compile
        loaded.set_parameters(model.get_parameters())
        return loaded.learn(24)

    assert_trains_as_eager(Noise, train)
    assert graphs.frame_count == 2


def test_changes_after_compiling_count(graphs):
    def train(model):
        for changes in (["hook"], ["freeze", "insert"]):
            model.learn(24)
            for change in changes:
                CHANGES[change](model.q_net.q_net)
        return model.learn(24)

    assert_trains_as_eager(Noise, train)
    assert graphs.frame_count >= 3


UNTRACEABLE = {
    "gradient hook": lambda layer: layer.weight.register_hook(lambda gradient: 0 * gradient),
    "backward hook": lambda layer: layer.register_full_backward_hook(lambda _, inputs, __: (-inputs[0],)),
    "pruning": lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
    "branch on values": lambda layer: layer.register_forward_hook(lambda _, __, out: out * (2 if out.sum() > 0 else 3)),
}


@pytest.mark.parametrize("change", UNTRACEABLE)
def test_what_no_graph_can_do_runs_uncompiled(change, graphs):
    def train(model):
        UNTRACEABLE[change](model.q_net.q_net[-1])
        return model.learn(32)

    with pytest.warns(UserWarning, match="runs uncompiled"):
        assert_trains_as_eager(Noise, train)


def test_hooks_that_keep_a_record_miss_no_update(graphs, monkeypatch):
    monkeypatch.setattr(compiling, "_MAX_GRAPHS", 1)
    model = small_model(Noise(), compile=True, **SETTINGS)
    calls = []
    model.q_net_target.register_forward_hook(lambda *_: calls.append("target"))
    model.policy.optimizer.register_step_post_hook(lambda *_: calls.append("step"))
    with pytest.warns(UserWarning, match="runs uncompiled"):
        model.learn(40)
    assert calls == ["target", "step"] * 12


def test_a_gradient_that_is_not_finite_leaves_the_weights_alone(graphs):
    model = small_model(Noise(), compile=True, prioritized=False, **SETTINGS).learn(24)
    model.replay_buffer.rewards[:] = float("nan")
    before = weights(deepcopy(model))
    with pytest.raises(ValueError, match="not finite"):
        model.train(1, model.batch_size)
    assert th.equal(weights(model), before)


def test_without_a_compiler_a_model_still_loads_and_predicts(tmp_path):
    small_model(Noise(), compile=True).save(tmp_path / "model")
    with inductor_config.patch({"cpp.cxx": (str(tmp_path / "no-compiler"),)}):
        with pytest.raises(ValueError, match=r"needs a C\+\+ compiler"):
            small_model(Noise(), compile=True)
        loaded = D3QNPER.load(tmp_path / "model", Noise())
        loaded.predict([0.0, 0.0, 0.0])
        with pytest.raises(ValueError, match="compile=False"):
            loaded.learn(24)
        assert D3QNPER.load(tmp_path / "model", Noise(), compile=False).learn(24)._n_updates
