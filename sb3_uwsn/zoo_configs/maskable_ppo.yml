UWSNTrack-v0: &track
  policy: MlpPolicy
  n_timesteps: 400_000
  n_envs: 64
  learning_rate: lin_2e-3
  n_steps: 32
  batch_size: 256
  n_epochs: 4
  gamma: 0.7
  gae_lambda: 0.8
  ent_coef: 0.003
  policy_kwargs: {net_arch: [64, 64]}

UWSNTrackPaper-v0: *track
UWSNLifetime-v0: *track
UWSNFaulty-v0: *track
