"""Pick-to-Learn. `run` steers training, and no certificate rests on it."""
