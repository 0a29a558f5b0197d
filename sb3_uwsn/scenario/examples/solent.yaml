# Real vessels off Portsmouth, crossing a field of nodes that is laid out afresh for each episode.
# The AIS file is docs/demos/SolentAIS_20160112_130211.csv in github.com/dstl/Stone-Soup. Give its path:
#   sb3-uwsn demo --scenario solent --set tracks.path=SolentAIS_20160112_130211.csv
tracks: {path: ais_solent.csv}
origin: [50.765, -1.11]
field_size: 6000
n_nodes: 100
node_depth: [8, 25]
step_time: 10  # about the interval between fixes
hold_radius: 120  # for the watch: the same share of sensor.range as by default
target:
  depth: 3
  process_noise: 0.05
  source_level_db: [150, 165]  # ferries and small craft, in this band
sea: {shipping: 1.0}
sensor: {range: 1700}
modem: {range: 3400, frequency: 12000, bit_rate: 1200}
filter: {cue_position_sd: 100, cue_velocity_sd: 3}
