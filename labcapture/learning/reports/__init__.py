"""The reports of trainings and studies."""
