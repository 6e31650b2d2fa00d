"""Ways to weigh several gradients into one direction, each from their Gram matrix M: `combiner.kind`."""
