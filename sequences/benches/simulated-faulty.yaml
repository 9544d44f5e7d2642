# The simulated bench with faults: during a capture, each recoverable fault occurs at least once in 200 frames.
version: 1
name: simulated-faulty
design: example
camera:
  trigger_line: Line2
simulated:
  seed: 1
  faults: true
  fault_gap_frames: 200
