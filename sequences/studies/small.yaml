# The whole protocol in minutes on a laptop, with the simulated bench as its lab. It suits a set of a few hundred images,
# and cannot reproduce the paper's accuracies.
#   labcapture study small --dataset SET --out DIR
version: 1
name: small
classifier:
  backbone: resnet18
  input_px: 128
  frozen_stages: 3     # the stem and the first two stages
  learning_rate: 0.0005   # large, since there are only a few dozen steps
  epochs: 2
codesign:
  epochs: 3
  optics_learning_rate: 0.008   # at a higher rate, the classifiers cannot adapt in time
defocus_px: [8, 16, 32, 64]    # diameters of the blur disc
reconstruct:
  epochs: 2
  width: 8
  batch_size: 8
lab:
  bench: simulated
  sequence: fast
  accept: [leak]       # a short co-design can leave a sharp peak in the PSF, which would stop the capture
