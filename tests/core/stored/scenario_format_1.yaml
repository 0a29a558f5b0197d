version: 1
n_nodes: 36
field_size: [1000.0, 1000.0]
layout: grid
node_depth: [40.0, 100.0]
tracks: null
origin: [50.7, -1.2]
vessels: auto
n_candidates: 10
cluster_size: [1, 4]
n_steps: 30
step_time: 1.0
n_passes: 20
pass_gap: 0.0
ends_at: last_pass
dimensions: 3
tracker: calibrating
observation: health
target:
  speed: [2.0, 6.0]
  depth: 20.0
  process_noise: 0.25
  source_level_db: [130.0, 140.0]
  turn_rate_deg: 2.0
  turn_time: 15.0
  dive_speed: 0.3
  dive_noise: 0.01
sea: {spreading: 1.5, shipping: 0.5, wind: 5.0, sound_speed: 1500.0, travel_time: true}
sensor: {range: 350.0, frequency: 1000.0, bandwidth: 1000.0, directivity_db: 4.8,
  bearing_floor_deg: 2.0, bearing_noise_deg: 10.0, level_noise_db: 3.0, member_snr_db: 6.0,
  head_snr_db: 6.0, power: 0.01}
modem: {power_control: true, transmit_power: 35.0, receive_power: 0.8, range: 3500.0,
  frequency: 26000.0, bit_rate: 13900.0, report_bits: 256, command_bits: 64, handover_bits: 512}
battery: {capacity: 675000.0, member_reserve: 0.01, head_reserve: 0.05, idle_power: 0.0001,
  fusion_energy: 0.001}
faults:
  biased_share: 0.2
  bias_deg: [9.0, 15.0]
  outlier_rate: 0.03
  miss_rate: 0.02
  packet_loss: 0.05
  failure_rate: 0.0
  drift_radius: 0.0
  drift_speed: 0.15
filter: {start: bearings, cue_position_sd: 20.0, cue_velocity_sd: 2.0, restart: true,
  compass_sd_deg: 5.5, gate: 3.5}
reward: {kind: tracking, energy_weight: 1.0, battery_exponent: 0.0, settlement_scale: 1.0}
