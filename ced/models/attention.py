"""Keeping attention off cuDNN, which torch prefers on an H100 and later cards.

cuDNN plans anew for each shape, which can take longer than the step, and nearly every batch has a new shape.
"""

from threading import Lock

import torch


class _WithoutCudnn:
    """Torch's switch belongs to the whole process, so the last block to end puts it back.

    Unlike `sdpa_kernel(...)`, this can be entered again, as checkpointing does in each backward pass.
    """

    def __init__(self) -> None:
        self._lock, self._blocks, self._was_enabled = Lock(), 0, True

    def __enter__(self) -> None:
        with self._lock:
            if not self._blocks:
                self._was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
                torch.backends.cuda.enable_cudnn_sdp(False)
            self._blocks += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._blocks -= 1
            if not self._blocks:
                torch.backends.cuda.enable_cudnn_sdp(self._was_enabled)


without_cudnn = _WithoutCudnn()
