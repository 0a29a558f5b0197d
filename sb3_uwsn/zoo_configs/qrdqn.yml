# Chosen on UWSNTrack-v0, from the candidates in benchmarks/baseline_tuning.yaml. The other ids reuse the choice.
UWSNTrack-v0: &track
  policy: MlpPolicy
  n_timesteps: 200_000
  n_envs: 16
  learning_rate: lin_3e-3
  buffer_size: 200_000
  learning_starts: 2000
  batch_size: 128
  gamma: 0.15
  train_freq: 1
  gradient_steps: 1
  target_update_interval: 1000
  exploration_fraction: 0.5
  exploration_final_eps: 0.2
  policy_kwargs: {net_arch: [128, 128], n_quantiles: 4}

UWSNTrackPaper-v0: *track
UWSNLifetime-v0: *track
UWSNFaulty-v0: *track
