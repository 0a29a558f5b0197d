# The stock algorithms with their shipped configs, on seeds that their tuning did not use:
#   sb3-uwsn sweep benchmarks/baselines.yaml
seeds: 3
episodes: 1000
schedulers: [dp]
algorithms: [dqn, qrdqn, maskable_ppo]
