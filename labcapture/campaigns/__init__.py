"""Campaigns: many captures from one file, each processed, compared and audited."""
