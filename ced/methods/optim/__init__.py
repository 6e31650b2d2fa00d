"""SAM and the gradient combiners: maths on tensors, with nothing about events."""
