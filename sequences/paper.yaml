# The paper's timing: 5 images per second in video mode, with the camera free-running at 10 fps.
version: 1
name: paper
pacing: free
state: obscured
dmd_mode: video
images_per_s: 5
camera_fps: 10
inverse_curve: true   # false leaves the display's gamma uncorrected, as in the paper
