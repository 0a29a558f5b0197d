# The candidates from which the configs of DQN, QRDQN and MaskablePPO were chosen, by `cost` in cells.csv:
#   sb3-uwsn sweep benchmarks/baseline_tuning.yaml
# They have a seed of their own, and half the configs' steps.
seeds: [100]
episodes: 2000
schedulers: [dp]
algorithms:
  dqn 1: &dqn
    algorithm: dqn
    hyperparameters: &q {n_timesteps: 100_000, gamma: 0.5, learning_rate: lin_2e-3, exploration_final_eps: 0.05}
  dqn 2: {<<: *dqn, hyperparameters: {<<: *q, gamma: 0.2}}
  dqn 3: {<<: *dqn, hyperparameters: {<<: *q, gamma: 0.8}}
  dqn 4: {<<: *dqn, hyperparameters: {<<: *q, learning_rate: lin_6e-3}}
  dqn 5: {<<: *dqn, hyperparameters: {<<: *q, exploration_final_eps: 0.3}}
  dqn 6:
    <<: *dqn
    hyperparameters: &bold
      {<<: *q, gamma: 0.3, learning_rate: lin_6e-3, exploration_final_eps: 0.2, policy_kwargs: {net_arch: [64, 64]}}
  dqn 7: {<<: *dqn, hyperparameters: {<<: *bold, learning_rate: lin_4e-3, policy_kwargs: {net_arch: [256, 256]}}}

  qrdqn 1: {algorithm: qrdqn, hyperparameters: {<<: *bold, policy_kwargs: {n_quantiles: 4}}}
  qrdqn 2:
    algorithm: qrdqn
    hyperparameters: {<<: *bold, gamma: 0.6, learning_rate: lin_3e-3, policy_kwargs: {n_quantiles: 8}}
  qrdqn 3:
    algorithm: qrdqn
    hyperparameters: {<<: *bold, gamma: 0.15, learning_rate: lin_3e-3, policy_kwargs: {n_quantiles: 4}}

  ppo 1: &ppo
    algorithm: maskable_ppo
    hyperparameters: &p {n_timesteps: 200_000, gamma: 0.7, gae_lambda: 0.8, learning_rate: lin_2e-3, ent_coef: 0.003}
  ppo 2: {<<: *ppo, hyperparameters: &short {<<: *p, gamma: 0.4, gae_lambda: 0.5}}
  ppo 3: {<<: *ppo, hyperparameters: {<<: *p, learning_rate: lin_6e-3}}
  ppo 4: {<<: *ppo, hyperparameters: {<<: *short, learning_rate: lin_4e-3, ent_coef: 0.03}}
  ppo 5: {<<: *ppo, hyperparameters: {<<: *short, learning_rate: lin_4e-3, ent_coef: 0.1}}
