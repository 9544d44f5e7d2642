# A small simulated bench with two samples. Its sets have 96 x 96 pixels.
version: 1
name: simulated-samples
image_px: 96
samples:
  ring: {design: example}
  soft: {design: lowpass}
camera:
  trigger_line: Line2
simulated:
  seed: 2
