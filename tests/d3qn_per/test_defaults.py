import threading

import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from sb3_uwsn import D3QNPER


class AdvisingByCopies(CartPoleEnv):
    def __init__(self):
        super().__init__()
        self.recommended_hyperparameters = {"gamma": 0.5}
        self.lock = threading.Lock()  # cannot be pickled

    def recommended_hyperparameters_for(self, n_envs):
        return {"batch_size": 10 * n_envs, "train_freq": 4, "gradient_steps": 3}


@pytest.mark.parametrize(("kind", "options"), [(DummyVecEnv, {}), (SubprocVecEnv, {"start_method": "fork"})])
def test_a_recommendation_for_the_number_of_copies_is_used_as_it_is(kind, options):
    env = make_vec_env(AdvisingByCopies, 2, vec_env_cls=kind, vec_env_kwargs=options)
    model = D3QNPER("MlpPolicy", env)
    env.close()
    assert (model.batch_size, model.train_freq.frequency, model.gradient_steps) == (20, 4, 3)
    assert (model.gamma, model.learning_rate) == (0.99, 1e-4)
