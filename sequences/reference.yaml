# An unobscured capture at the paper's timing: LP2 turned by 90 degrees, and the metasurface removed if it can be moved.
version: 1
name: reference
pacing: free
state: reference
dmd_mode: video
images_per_s: 5
camera_fps: 10
inverse_curve: true
