"""The window's back end. The window imports these modules at start-up, so their heavy imports are all lazy."""
