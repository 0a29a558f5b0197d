# Drifting DIFAR sonobuoys a few kilometres apart, and a whale or a boat among them.
#   sb3-uwsn track LOG --scenario sonobuoys --log-set declination_deg=11.7
# There the log says where the buoys are, and gives the ranges, the step and the noise. The figures below are then only
# a first guess. In a simulation they are the truth.
from_log: [noise, ranges, step]
layout: grid
n_nodes: 4
field_size: 4000
node_depth: 30
n_candidates: 4
cluster_size: 3
step_time: 5
n_steps: 120
tracker: calibrating
target:
  speed: [0.5, 5]
  depth: 15
  process_noise: 0.003
  source_level_db: [150, 165]
sea:
  current: [0.1, -0.1]  # such buoys drift at about 0.15 m/s
  current_spread: 0.03
sensor:
  range: 10000
  frequency: 100
  bandwidth: 50
  bearing_floor_deg: 5  # real bearings scatter by 3° to 12°
  bearing_noise_deg: 0
  member_snr_db: -100  # a log holds only the calls that were detected
  head_snr_db: -100
faults:
  biased_share: 1
  bias_deg: [0, 9]
  persistent_deg: 5
  outlier_rate: 0.05
  drift_radius: 30  # assumed: the hydrophone hangs on a long cable, and not straight below the float's GPS
modem:  # sonobuoys send by radio; this acoustic link is an assumption, which says what scheduling would save
  range: 10000
  frequency: 5000
filter:
  start: bearings
