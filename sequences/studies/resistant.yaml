# As `small`, but the optics are trained against reconstruction: the audit's measure replaces the paper's SSIM term.
#   labcapture study resistant --dataset SET --out DIR
version: 1
name: resistant
design: lowpass        # where co-design starts
classifier:
  backbone: resnet18
  input_px: 128
  frozen_stages: 3
  learning_rate: 0.0005
  epochs: 2
codesign:
  epochs: 3
  optics_learning_rate: 0.001   # the stop band is lost by steps of 0.01 rad in each term
  loss_weights: {ssim: 0, recoverable: 0.3}
  phase_error_rad: 0.05         # a new error of fabrication in each step
  min_light: 0.5
defocus_px: [8, 16, 32, 64]
reconstruct:
  epochs: 2
  width: 8
  batch_size: 8
