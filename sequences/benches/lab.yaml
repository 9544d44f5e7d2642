# A real bench. Copy this file into your working folder as bench.yaml, edit it, then run `labcapture doctor`.
version: 1
name: lab                 # calibrations are kept in .labcapture/<name>/

image_px: 256             # side of a shown image
mirrors_per_pixel: 4      # 4 is the most that fits 256 pixels into the DMD's 1080 rows
metasurface_fixed: false  # true if it must never be taken out of the beam
design:                   # its design file, relative to this one; leave empty if you have none
# To swap metasurfaces, leave `design` empty and list them:
# samples:
#   ring: {design: ring.yaml}

camera:
  driver: basler
  serial:                 # leave empty if only one camera is plugged in; `labcapture doctor --list` shows them
  gain_db: 0
  trigger_line:           # Line1, Line2 or Line3, where the DMD's trigger out 2 arrives; leave empty for no cable

dmd:
  driver: dlpc900         # or `plain`: a screen with no USB, in video mode only
  receiver: hdmi          # or displayport
  transport: auto         # pyusb on Linux, hidapi on Windows and macOS
  port:                   # only if several boards are connected
  leave: idle             # the mirrors on exit; run `labcapture standby` before you switch the DMD off

display:
  driver: window
  screen:                 # the DMD's screen, as `labcapture doctor --list` names it

# Mounts are manual unless listed here.
# mounts:
#   LP2: {driver: ell14, port: COM3, address: "0"}
