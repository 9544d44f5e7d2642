# One image per refresh in video pattern mode. The DMD's trigger out 2 starts each exposure.
version: 1
name: fast
pacing: triggered
state: obscured
dmd_mode: video_pattern
min_snr: 20           # of one red site in a white frame; in weaker light, several frames of each image are summed
inverse_curve: true
