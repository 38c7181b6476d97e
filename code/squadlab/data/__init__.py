"""Files to examples, examples to windows, windows to batches. Nothing here imports TensorFlow."""
