# D3QNPER in RL Zoo's format. The step budgets are those of the zoo's DQN entries.

CartPole-v1:
  n_timesteps: !!float 5e4
  n_envs: 8
  policy: MlpPolicy
  learning_rate: lin_3e-3
  batch_size: 64
  buffer_size: 100000
  learning_starts: 500
  gamma: 0.99
  n_steps: 10
  target_update_interval: 128
  train_freq: 4
  gradient_steps: 4
  exploration_fraction: 0.05
  exploration_final_eps: 0.04
  policy_kwargs: "dict(net_arch=[64, 64])"

Acrobot-v1:
  n_timesteps: !!float 1e5
  n_envs: 8
  policy: MlpPolicy
  learning_rate: lin_2e-3
  batch_size: 64
  buffer_size: 100000
  learning_starts: 1000
  gamma: 0.99
  n_steps: 5
  target_update_interval: 250
  train_freq: 4
  gradient_steps: 4
  exploration_fraction: 0.1
  exploration_final_eps: 0.04
  policy_kwargs: "dict(net_arch=[64, 64])"

# Random actions never reach the flag. A greedy policy that is held for half an episode, and sees the velocity on the
# same scale as the position, sometimes does.
MountainCar-v0:
  n_timesteps: !!float 1.2e5
  n_envs: 2
  normalize: "dict(norm_obs=True, norm_reward=False)"
  policy: MlpPolicy
  learning_rate: lin_4e-3
  batch_size: 128
  buffer_size: 20000
  learning_starts: 1000
  gamma: 0.99
  n_steps: 4
  target_update_interval: 600
  train_freq: 100
  gradient_steps: 16
  exploration_fraction: 0.02
  exploration_final_eps: 0.02
  policy_kwargs: "dict(net_arch=[128, 128])"

# What these entries leave unset comes from the environment's recommendation for its scenario.
UWSNTrack-v0: &recommended
  policy: MlpPolicy
  n_timesteps: 50_000
  n_envs: 4

UWSNLifetime-v0: *recommended
UWSNFaulty-v0: *recommended

UWSNWatch-v0:
  policy: MlpPolicy
  n_timesteps: 1_000_000
  n_envs: 64

UWSNTraffic-v0:
  policy: MlpPolicy
  n_timesteps: 100_000
  n_envs: 64

# Table 1 of the paper: 200 episodes of 30 steps, a flat network and the squared loss.
UWSNTrackPaper-v0:
  policy: MlpPolicy
  n_timesteps: 6000
  learning_rate: 0.00025
  batch_size: 128
  buffer_size: 100_000
  gamma: 0.93
  target_update_interval: 30
  per_beta: 0.4
  exploration_initial_eps: 0.017
  exploration_final_eps: 0.017
  loss: mse
  policy_kwargs: {net_arch: [128, 128], shared_weights: false}
  # The paper does not give these.
  per_alpha: 0.6
  learning_starts: 128
  train_freq: 1
  gradient_steps: 1
