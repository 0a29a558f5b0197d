import gymnasium as gym
import numpy as np
import pytest

import sb3_uwsn  # noqa: F401


@pytest.fixture(scope="session")
def replay():
    """Plays episodes through the single env, and returns each one's infos, with the reward and the last state."""

    def play(scenario, seeds, act, **arguments):
        env, episodes = gym.make("UWSNTrack-v0", scenario=scenario, **arguments), []
        for seed in seeds:
            (observation, _), infos, done = env.reset(seed=seed), [], False
            while not done:
                observation, reward, terminated, truncated, info = env.step(act(observation, env.unwrapped))
                error = info["true_position"] - info["estimated_position"]
                infos.append(info | {"reward": reward, "error": error, "squared": error @ error})
                done = terminated or truncated
            infos[-1]["state"] = env.unwrapped.state
            episodes.append(infos)
        return episodes

    return play


@pytest.fixture(scope="session")
def harbour(tmp_path_factory):
    """Settings for 25 named nodes, crossed by 12 vessels. The names are such as other programs would act on."""
    folder, generator = tmp_path_factory.mktemp("harbour"), np.random.default_rng(0)
    nodes = [f"=<b>${i}_{{$,{i % 5 * 130},{i // 5 * 130},50" for i in range(25)]
    (folder / "nodes.csv").write_text("\n".join(["name,x,y,depth", *nodes]))
    rows = ["name,time,x,y"]
    for vessel in range(12):
        start, slope = generator.uniform(0, 500), generator.uniform(-1, 1)
        rows += [f"@ship{vessel},{t},{5 * t},{start + slope * t:.2f}" for t in range(0, 105, 5)]
    (folder / "ships.csv").write_text("\n".join(rows))
    return {"layout": str(folder / "nodes.csv"), "tracks": str(folder / "ships.csv"), "n_steps": 10}
