# Much of the sea at once: a manoeuvring target in 3-D that nobody cues, drifting and failing nodes, and late sound.
dimensions: 3
target: {turn_rate_deg: 3}
sea: {travel_time: true, wind: 8}
faults: {drift_radius: 5, failure_rate: 0.002}
filter: {start: bearings}
