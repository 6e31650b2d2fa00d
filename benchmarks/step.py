"""Time one SharpSeq step at the sizes of MAVEN's task 5: the plain one, ours, and our matrix products.

Takes overrides, such as train.precision=float32. Exits with 1 if ours is under 3 times as fast.
"""

import statistics
import sys
import time
from collections.abc import Callable
from copy import deepcopy

import numpy as np
import torch
from accelerate import Accelerator

from benchmarks.plain_step import PlainStep, Pool
from ced.config.schema import Settings
from ced.models.source import VectorSource
from ced.training.accelerator import accelerated
from ced.training.optimizer import build_optimizer
from ced.training.step import Step
from ced.training.synthetic import (
    Sizes,
    authors_settings,
    composed_stage,
    fifth_task,
    fill_with_noise,
    trained_learner,
)

TARGET = 3.0
ROWS, ROUNDS, STEPS_PER_ROUND = 20_000, 15, 8
SIZES = Sizes()


def both_steps(settings: Settings, accelerator: Accelerator) -> dict[str, Callable[[], object]]:
    """Each includes drawing its batch and its replay rows."""
    table = fill_with_noise(np.empty((ROWS, SIZES.inputs), np.float16))
    task, learner = fifth_task(ROWS, SIZES), trained_learner(settings, SIZES)
    detector = learner.detector.to(accelerator.device)
    source = VectorSource(table, accelerator.device)
    stage = composed_stage(learner, task, source, settings)
    optimizer = accelerator.prepare(build_optimizer(detector, settings, {}))
    ours = Step(detector.train(), stage, optimizer, settings, accelerator)

    sizes = (settings.memory.size, round(settings.memory.size * settings.generator.ratio))
    classes = [torch.arange(1, SIZES.old_types + 1).repeat_interleave(size) for size in sizes]
    pools = [Pool(torch.randn(len(labels), SIZES.inputs), labels) for labels in classes]
    plain = PlainStep(deepcopy(detector), SIZES.old_types, pools, omega=6.0, settings=settings)
    spans, labels = list(torch.from_numpy(table).float()), torch.from_numpy(task.train.labels)
    token_ids = [torch.arange(length) for length in torch.randint(10, 55, (ROWS,)).tolist()]

    def positions() -> torch.Tensor:
        return torch.randint(ROWS, (settings.train.batch_size,))

    def plain_step() -> None:
        rows = positions().tolist()
        plain([spans[row] for row in rows], labels[rows], [token_ids[row] for row in rows])

    return {"plain": plain_step, "ours": lambda: ours(stage.sampler.draw(positions()))}


def bare_products(settings: Settings, device: torch.device) -> Callable[[], None]:
    """Forward on the batch twice and on replay once; backward on the batch thrice and on replay twice."""
    dtype = torch.bfloat16 if settings.train.precision == "bfloat16" else torch.float32
    batch, replay, width = settings.train.batch_size, 4 * SIZES.old_types, settings.head.width
    layers = [(SIZES.inputs, width), (width, width), (width, SIZES.old_types + SIZES.new_types)]
    products = []
    for rows, forwards, backwards in ((batch, 2, 3), (replay, 1, 2)):
        for depth, (fan_in, fan_out) in enumerate(layers):
            shapes = ((rows, fan_in), (fan_out, fan_in), (rows, fan_out))
            inputs, weight, delta = (torch.randn(shape, dtype=dtype, device=device) for shape in shapes)
            products += [(inputs, weight.T)] * forwards + [(delta.T, inputs)] * backwards
            products += [(delta, weight)] * (backwards if depth else 0)
    outputs = [left @ right for left, right in products]

    def multiply() -> None:
        for (left, right), output in zip(products, outputs, strict=True):
            torch.mm(left, right, out=output)

    return multiply


def milliseconds(step: Callable[[], object], device: torch.device) -> float:
    started = time.perf_counter()
    for _ in range(STEPS_PER_ROUND):
        step()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - started) / STEPS_PER_ROUND


def main() -> int:
    torch.manual_seed(0)
    settings = authors_settings(**dict(argument.split("=") for argument in sys.argv[1:]))
    with accelerated(settings.train) as accelerator:
        device = accelerator.device
        precision = "bfloat16" if accelerator.mixed_precision == "bf16" else "float32"
        settings = settings.replace({"train.precision": precision})
        steps = both_steps(settings, accelerator) | {"products": bare_products(settings, device)}
        # The three take turns, so that a change in the machine's load hits all. The first round warms up.
        rounds = [{name: milliseconds(steps[name], device) for name in steps} for _ in range(1 + ROUNDS)][1:]

    print(
        f"{device.type}, ours in {precision}, {torch.get_num_threads()} thread(s); medians of {ROUNDS} rounds"
    )
    for name in steps:
        print(f"{name:9} {statistics.median(times[name] for times in rounds):7.1f} ms")
    speedups = sorted(times["plain"] / times["ours"] for times in rounds)
    speedup = statistics.median(speedups)
    print(f"plain / ours    {speedup:.2f} (rounds: {speedups[0]:.2f} to {speedups[-1]:.2f}; target {TARGET})")
    print(f"ours / products {statistics.median(times['ours'] / times['products'] for times in rounds):.2f}")
    return int(speedup < TARGET)


if __name__ == "__main__":
    sys.exit(main())
