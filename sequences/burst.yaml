# Three images per refresh, as its green, red and blue patterns, with a trigger each. No real board has run this.
version: 1
name: burst
pacing: triggered
state: obscured
dmd_mode: video_pattern
patterns_per_refresh: 3   # each image gets a third of the light that `fast` gives it
block_images: 600
min_snr: 20
inverse_curve: true
