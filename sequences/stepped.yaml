# Show each image, wait for the screen, then expose by software trigger. Weaker light gives longer exposures.
version: 1
name: stepped
pacing: stepped
state: obscured
dmd_mode: video       # video_pattern also works
inverse_curve: true
