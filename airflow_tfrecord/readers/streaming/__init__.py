"""What ``StreamingDataset`` is made of. It needs neither PyTorch, TensorFlow nor TFDS."""
