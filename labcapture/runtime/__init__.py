"""What every feature runs on: worker processes, threads, locks, shipped files and result folders."""
