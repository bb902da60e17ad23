"""Searches for picks and messages with a low bound. No certificate rests on this folder."""
