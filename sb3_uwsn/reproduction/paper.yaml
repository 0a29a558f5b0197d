# The printed recipe, ours, the steps between them, and the schedulers that need no training.
# Whatever an arm trains on, it is evaluated on the same episodes of UWSNTrack-v0 as all the others.
seeds: 5
episodes: 1000
scenarios: {default: UWSNTrack-v0}
schedulers: [dp, ga, greedy, rollout, nearest, random]

algorithms:
  printed: &printed
    algorithm: d3qn_per
    config: UWSNTrackPaper-v0
    train_on: {observation: paper, reward: {kind: paper}}
    hyperparameters: {n_timesteps: 6000}
  ours: &ours
    algorithm: d3qn_per
    hyperparameters: {n_timesteps: 50_000}

  # Other readings of what the paper leaves open.
  plain target:
    <<: *printed
    hyperparameters: {n_timesteps: 6000, double_q: false}
  settlement / 1000: &small
    <<: *printed
    train_on: {observation: paper, reward: {kind: paper, settlement_scale: 0.001}}
  settlement / 1000, plain target:
    <<: *small
    hyperparameters: {n_timesteps: 6000, double_q: false}

  # From the printed recipe to ours. Each arm keeps the changes of those above it.
  more steps: &longer
    <<: *printed
    hyperparameters: {n_timesteps: 20_000}
  small settlement:
    <<: *longer
    train_on: {observation: paper, reward: {kind: paper, settlement_scale: 0.001}}
  our reward:
    <<: *longer
    train_on: {observation: paper}
  node features:
    <<: *longer
    train_on: {}
  our hyperparameters:
    <<: *ours
    hyperparameters: {n_timesteps: 20_000, policy_kwargs: {shared_weights: false, net_arch: [128, 128]}}
  shared weights: &shared
    <<: *ours
    hyperparameters: {n_timesteps: 20_000}

  # One change each to "shared weights".
  no dueling:
    <<: *ours
    hyperparameters: {n_timesteps: 20_000, dueling: false}
  no double target:
    <<: *ours
    hyperparameters: {n_timesteps: 20_000, double_q: false}
  no priorities:
    <<: *ours
    hyperparameters: {n_timesteps: 20_000, prioritized: false}
  printed reward:
    <<: *shared
    train_on: {reward: {kind: paper}}
  printed length:
    <<: *ours
    hyperparameters: {n_timesteps: 6000}
  no training:
    <<: *ours
    hyperparameters: {n_timesteps: 1}
