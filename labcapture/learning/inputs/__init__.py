"""The batches and targets that a model is trained on, made from image sets."""
