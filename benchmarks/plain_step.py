"""The baseline: a SharpSeq step with the work that the authors' code does, written from a list of it.

It runs the teacher anew, computes and discards the replay losses before the perturbation, passes replay
in chunks from the host, takes a fifth backward pass for the weighted sum, scans both pools in Python and
checks every output on the host, all in float32. It leaves out their cvxpy solver, and shares our Newton
solver and our losses.
"""

import random
from collections import defaultdict
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ced.config.schema import Settings
from ced.methods import kt, losses, sharpseq
from ced.methods.optim.nash_solver import nash_weights
from ced.models.detector import SpanDetector

_CHUNK = 128
_PER_TYPE = 2


class Pool:
    def __init__(self, inputs: Tensor, labels: Tensor):
        self.inputs, self.labels = inputs, labels.tolist()
        self.used = [False] * len(self.labels)
        self.random = random.Random(0)

    def draw(self) -> tuple[Tensor, Tensor]:
        unused, every = defaultdict(list), defaultdict(list)
        for index, label in enumerate(self.labels):
            every[label].append(index)
            if not self.used[index]:
                unused[label].append(index)
        chosen = []
        for label, indices in every.items():
            if len(unused[label]) < _PER_TYPE:
                unused[label] = indices
                for index in indices:
                    self.used[index] = False
            chosen += self.random.sample(unused[label], _PER_TYPE)
        for index in chosen:
            self.used[index] = True
        return torch.stack([self.inputs[i] for i in chosen]), torch.tensor([self.labels[i] for i in chosen])


class PlainStep:
    def __init__(
        self, student: SpanDetector, old_types: int, pools: list[Pool], omega: float, settings: Settings
    ):
        self.student, self.pools, self.omega, self.rho = student, pools, omega, settings.sam.rho
        student.trunk[1], student.trunk[2] = nn.ReLU(), nn.Dropout(settings.head.dropout)
        self.teacher = deepcopy(student).eval()
        self.teacher.classifier = nn.Parameter(student.classifier.detach()[:old_types].clone())
        self.device = student.classifier.device
        train = settings.train
        self.optimizer = torch.optim.AdamW(
            student.parameters(), train.learning_rate, eps=train.epsilon, weight_decay=train.weight_decay
        )

    def __call__(self, spans: list[Tensor], labels: Tensor, token_ids: list[Tensor]) -> None:
        pad_sequence(token_ids, batch_first=True).to(self.device)
        pad_sequence([torch.ones_like(ids) for ids in token_ids], batch_first=True).to(self.device)
        inputs, labels = torch.stack(spans).to(self.device), labels.to(self.device)
        parameters, trunk = list(self.student.parameters()), list(self.student.trunk.parameters())

        ed, kt, _, _ = self.objectives(inputs, labels)
        ascent = torch.autograd.grad(ed + kt, parameters)
        with torch.no_grad():
            scale = self.rho / (torch.stack([part.norm() for part in ascent]).norm() + 1e-12)
            originals = [parameter.clone() for parameter in parameters]
            for parameter, part in zip(parameters, ascent, strict=True):
                parameter.add_(scale * part)

        objectives = self.objectives(inputs, labels)
        gradients = [torch.autograd.grad(loss, trunk, retain_graph=True) for loss in objectives]
        flat = torch.stack([torch.cat([part.flatten() for part in gradient]) for gradient in gradients])
        alpha = nash_weights((flat @ flat.T).cpu().numpy()).alpha
        torch.stack(
            [weight * loss for weight, loss in zip(alpha.tolist(), objectives, strict=True)]
        ).sum().backward()
        nn.utils.clip_grad_norm_(trunk, 1.0)

        with torch.no_grad():
            for parameter, original in zip(parameters, originals, strict=True):
                parameter.copy_(original)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def objectives(self, inputs: Tensor, labels: Tensor) -> list[Tensor]:
        logits, teacher = self.both_models(inputs)
        replayed, replay_labels = self.replay()
        chunks = [self.both_models(chunk.to(self.device)) for chunk in replayed.split(_CHUNK)]
        replay_logits, replay_teacher = (torch.cat(column) for column in zip(*chunks, strict=True))
        return [
            losses.classification(logits, labels, self.omega).mean,
            kt.knowledge_transfer(logits, teacher).mean,
            losses.classification(replay_logits, replay_labels.to(self.device)).mean,
            sharpseq.replay_distillation(replay_logits, replay_teacher, temperature=2).mean,
        ]

    def replay(self) -> tuple[Tensor, Tensor]:
        inputs, labels = zip(*(pool.draw() for pool in self.pools), strict=True)
        return torch.cat(inputs), torch.cat(labels)

    def both_models(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            teacher = self.checked(self.teacher, inputs)
        return self.checked(self.student, inputs), teacher

    def checked(self, model: SpanDetector, inputs: Tensor) -> Tensor:
        output = model(inputs)
        if inputs.isnan().any() or output.logits.isnan().any():
            raise FloatingPointError
        output.hidden.detach().cpu(), output.logits.argmax(dim=1).cpu()
        return output.logits
