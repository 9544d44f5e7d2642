# The simulated bench with the ordinary imperfections of a real one. Each seed draws its own values from the ranges.
version: 1
name: simulated-rough
design: example
camera:
  trigger_line: Line2
simulated:
  seed: 1
  light: 0.28                 # dimmed, so that the hot spot does not saturate the reference state
  led_noise: [0.003, 0.01]    # from frame to frame
  vibration_px: [0.2, 0.5]
  sway_share: [0.0, 0.6]      # the part of the vibration that is slow
  keystone: [0.05, 0.1]
  hot_spot: [1.0, 4.0]        # times the image's mean
  dust: 0.25
  fringes: 0.05
  beam_corner: 0.3
