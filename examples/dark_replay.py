"""A method of one's own: replay whose logits are held to the teacher's, after Buzzega et al. (2020).

ced train examples/dark_replay.yaml options.weight=0.3
ced verify examples/dark_replay.py
"""

from torch import Tensor

import ced


class DarkReplay(ced.Method):
    base = "finetune"
    settings = {"memory.size": 20, "memory.draw": 2}
    options = {"weight": 0.1, "stiffness": 0.01}

    def replay_losses(self, rows: ced.Rows) -> dict[str, Tensor]:
        assert rows.teacher_logits is not None
        old_logits = rows.logits[:, : rows.teacher_logits.shape[1]]
        return {"dark": self.options["weight"] * (old_logits - rows.teacher_logits).square().mean(dim=1)}

    def losses(self, rows: ced.Rows) -> dict[str, Tensor]:
        """Also keep the old types' weights near to where the last task left them."""
        if "classifier" not in self.state:
            return {}
        anchor = self.state["classifier"]
        drift = (rows.parameters["classifier"][: len(anchor)] - anchor).square().sum()
        return {"drift": self.options["stiffness"] * drift}

    def end_task(self, task: ced.Task) -> None:
        self.state["classifier"] = task.parameters["classifier"]
