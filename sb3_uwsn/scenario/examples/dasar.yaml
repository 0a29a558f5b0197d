# A real array: 13 directional seabed recorders about 7 km apart in the Beaufort Sea, with simulated whales.
# The layout is DASARs.txt in github.com/fpetersma/bowhead_whale_ASCR. Give its path:
#   sb3-uwsn demo --scenario dasar --set layout.path=DASARs.txt
# The recorders have no modems. The link and its energy are assumptions.
layout:
  path: layout_dasar.tsv
  where: {year: 2013, site: 4}
  positive_west: true
step_time: 120
target:
  speed: [1, 2]
  depth: 15
  process_noise: 0.001
  source_level_db: [155, 170]
sensor: {range: 20000, frequency: 100, bandwidth: 50, bearing_floor_deg: 4, power: 0.002}
modem: {range: 40000, frequency: 2000, bit_rate: 100}
filter: {cue_position_sd: 1000, cue_velocity_sd: 0.7}
