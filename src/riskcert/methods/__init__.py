"""The ways to certify. Each builds a predictor and reports what happened as evidence."""
