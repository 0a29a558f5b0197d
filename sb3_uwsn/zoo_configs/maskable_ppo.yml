# Chosen on UWSNTrack-v0, from the candidates in benchmarks/baseline_tuning.yaml. The other ids reuse the choice.
UWSNTrack-v0: &track
  policy: MlpPolicy
  n_timesteps: 400_000
  n_envs: 64
  learning_rate: lin_4e-3
  n_steps: 32
  batch_size: 256
  n_epochs: 4
  gamma: 0.4
  gae_lambda: 0.5
  ent_coef: 0.1
  policy_kwargs: {net_arch: [64, 64]}

UWSNTrackPaper-v0: *track
UWSNLifetime-v0: *track
UWSNFaulty-v0: *track
