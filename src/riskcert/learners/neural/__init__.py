"""Neural networks, from the `torch` and `text` extras. Importing this package does not import PyTorch."""
