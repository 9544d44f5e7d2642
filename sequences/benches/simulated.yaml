# A simulated bench that needs no hardware, screen or person. It starts aligned, in the obscured state.
version: 1
name: simulated
design: example
camera:
  trigger_line: Line2
simulated:
  seed: 1               # each seed gives different hidden imperfections
  light: 1.0            # 1 fills 80% of the camera's range in one unobscured DMD period
  coherence: 0.0        # share of the light that adds in amplitude
