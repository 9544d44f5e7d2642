# Each sample at three angles of LP2.
version: 1
name: sweep
dataset:   # or choose it at the start
sequence: fast
note: Leak against privacy
captures:
  - samples: []   # all of them
    offsets_deg:
      LP2: [0, 15, 30]
