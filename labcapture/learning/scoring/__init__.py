"""A classifier's predictions and their scores."""
