"""Models that come finished: pinned, asked for predictions, and never trained."""
