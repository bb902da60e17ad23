"""The scikit-learn-style classes that users call."""
