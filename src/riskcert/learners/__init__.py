"""Learners: each builds a predictor from the recipe, the prior rows, the picked rows and a message."""
