"""Ends each task on a moving average of the weights over its steps.

ced train method=examples/moving_average.py options.decay=0.99
"""

import torch

import ced


class MovingAverage(ced.Method):
    base = "kt"
    # Early stopping would go back to an epoch that the average has left behind.
    settings = {"train.early_stopping": False}
    options = {"decay": 0.98}

    def after_step(self, task: ced.Task) -> None:
        """All that changes from step to step is in `state`, so a long task can resume after any epoch."""
        for name, weight in task.parameters.items():
            self.state[name] = torch.lerp(weight, self.state.get(name, weight), self.options["decay"])

    def end_task(self, task: ced.Task) -> None:
        task.set_weights(self.state)
        self.state.clear()
