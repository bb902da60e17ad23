"""Posteriors over sample-compressed voters."""
