# DP's passes, in which the mock-data distance is set against the true error.
seeds: 5
episodes: 400
scenarios:
  healthy: UWSNTrack-v0
  faulty, plain tracker: {env: UWSNFaulty-v0, tracker: plain}
  faulty, calibrating tracker: UWSNFaulty-v0
schedulers: [dp]
