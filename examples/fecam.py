"""The nearest class by Mahalanobis distance, after FeCAM (Goswami et al., NeurIPS 2023). Nothing is trained.

ced train method=examples/fecam.py --out runs/fecam
ced predict runs/fecam examples/year/news.txt method=examples/fecam.py
"""

import torch
from torch import Tensor

import ced


class Fecam(ced.Method):
    settings = {"train.epochs": 0}
    options = {"shrinkage": 1.0}

    def end_task(self, task: ced.Task) -> None:
        """NA is fitted anew in each task, as an earlier task's NA rows may be mentions of the new types."""
        self._fit(0, torch.cat([_features(rows)[rows.labels == 0] for rows in task.batches(4096)]))
        for label, name in enumerate(task.new_types, start=1 + len(task.old_types)):
            self._fit(label, _features(task.mentions(name)))

    def predict_logits(self, rows: ced.Rows) -> Tensor:
        features, logits = _features(rows), []
        for label in range(rows.logits.shape[1]):
            if f"mean/{label}" in self.state:
                whitened = (features - self.state[f"mean/{label}"]) @ self.state[f"whitening/{label}"]
                logits.append(-whitened.square().sum(dim=1) / 2)
            else:
                logits.append(torch.full_like(features[:, 0], -torch.inf))
        return torch.stack(logits, dim=1)

    def _fit(self, label: int, features: Tensor) -> None:
        """Shrink the covariance, and scale it to a unit diagonal so that the classes' distances compare."""
        if not len(features):
            return
        covariance = features.T.cov(correction=0)
        identity = torch.eye(len(covariance)).to(covariance)
        covariance += (self.options["shrinkage"] * covariance.diagonal().mean() + 1e-6) * identity
        scale = covariance.diagonal().rsqrt()
        root = torch.linalg.cholesky(covariance * scale * scale[:, None])
        self.state[f"mean/{label}"], self.state[f"whitening/{label}"] = features.mean(dim=0), root.inverse().T


def _features(rows: ced.Rows) -> Tensor:
    """The mean of each span's first and last piece."""
    return rows.inputs.unflatten(1, (2, -1)).mean(dim=1)
