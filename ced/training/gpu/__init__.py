"""The step on a GPU: recorded once as a CUDA graph, and replayed."""
