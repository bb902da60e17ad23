"""Calls a model that riskcert did not train, in the way that its user calls it.

A certificate names a model, so the table of results must come from that model and not from an imitation of it. Five
rules see to that.

1. One function, `scoring.score`, fills the table. It runs the user's own object on the user's own rows, in shuffled
   batches, and converts nothing beyond the tensor or input that the library needs (`calls`, `boosters`, `onnx_graphs`).
2. A model file is opened by its own library and called in one fixed way, which the certificate prints (`files`). What
   the file does not record is asked for.
3. A file's cells reach the model as they are written (`io.sources.model_cells` and `io.model_rows`).
4. What the outputs mean is declared or recorded by the model. A default gives way to a question when the outputs
   contradict it (`meaning`).
5. A stored copy of the model is kept only if it gives the same answers on every row (`workflows.finished`).

Nothing here imports a model's library, scikit-learn or pandas until a model needs it.
"""
