# A small simulated bench with two samples. Its sets have 128 x 128 pixels.
version: 1
name: simulated-samples
image_px: 128
samples:
  ring: {design: example}
  soft: {design: lowpass}
camera:
  trigger_line: Line2
simulated:
  seed: 1
