# The simulated bench with the `lowpass` design, fabricated more precisely than the stock bench's metasurface.
version: 1
name: simulated-lowpass
design: lowpass
camera:
  trigger_line: Line2
simulated:
  seed: 1
  design_error_rad: 0.0063   # for each of 252 terms, which is 0.1 rad RMS; the stock bench has 0.8
