# The paper's protocol at full size, for a GPU. The paper gives no epochs, learning rates or batch size: we chose them.
#   labcapture dataset coco COCO --out SET
#   labcapture study paper --dataset SET --out DIR
version: 1
name: paper
classifier:
  backbone: resnet50
  epochs: 15
  batch_size: 64
codesign:
  epochs: 20
  loss_weights:        # Eq. S19
    ssim: 0.7
    task: 0.2
    attacker: 0.1
    perceptual: 0.1
    frequency: 0.01
    task_perceptual: 0.1
    task_frequency: 0.01
defocus_px: [4, 8, 16, 32, 64, 128]   # diameters of the blur disc
reconstruct:
  epochs: 20
# Once the design is fabricated and captured, copy this file, fill in these lines and run it with the same --out.
# Only the lab steps are then run.
# lab:
#   set: lab-set
#   reference_set: reference-set
