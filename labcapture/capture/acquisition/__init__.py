"""Showing images and collecting frames, block by block, with retakes and retries."""
