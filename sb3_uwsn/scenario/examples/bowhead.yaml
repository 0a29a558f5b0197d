# Bowhead whale calls on directional seabed recorders (DASARs) about 7 km apart, in the Beaufort Sea.
# It is made for `sb3-uwsn track`: give the recorders' positions with --layout, in place of this grid.
# The recorders have no modems. The link and its energy are assumptions, which say what scheduling would save.
layout: grid
n_nodes: 6
field_size: [14000, 21000]
node_depth: [35, 55]
n_candidates: 6
cluster_size: 3
step_time: 60
target:
  speed: [0.5, 2]
  depth: 15
  process_noise: 0.001
  source_level_db: [150, 165]
sensor:
  range: 50000  # calls come from far outside the array
  frequency: 100
  bandwidth: 50
  bearing_floor_deg: 4
  bearing_noise_deg: 0
  member_snr_db: -100  # a log holds only the calls that were detected
  head_snr_db: -100
modem:
  range: 30000
  frequency: 3000
  bit_rate: 100
filter:
  start: bearings
  compass_sd_deg: 3
