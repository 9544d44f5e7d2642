"""From image sets to the batches and targets that a model is trained on."""
