"""Support code for all features: worker processes, threads, locks, shipped files and result folders."""
