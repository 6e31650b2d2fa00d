"""The best dev F1 against the trials run, for TPE and for random draws, over three seeds of the search.

    python -m benchmarks.search CORPUS OUT [TRIALS] [key=value ...]

Training takes a third of the corpus's documents. Both searches start with the same random draws, which are
run once. The same OUT resumes.
"""

import shutil
import sys
from itertools import accumulate
from pathlib import Path
from statistics import fmean

import ced
from ced.sweeps.cluster.ray_session import ray_session
from ced.sweeps.tpe import RANDOM_STARTS

SWEEP, SEEDS, SEARCHES = Path(__file__).with_suffix(".yaml"), (0, 1, 2), ("random", "tpe")


def reduced(corpus: Path, out: Path) -> Path:
    """Dev stays whole, as it is what the search sees. Nothing here reads the test scores."""
    out.mkdir(parents=True, exist_ok=True)
    for split, step in (("train", 3), ("dev", 1), ("test", 20)):
        lines = (corpus / f"{split}.jsonl").read_bytes().splitlines(keepends=True)
        (out / f"{split}.jsonl").write_bytes(b"".join(lines[::step]))
    return out


def scores(out: Path, overrides: list[str], search: str, samples: int) -> list[float]:
    trials = ced.sweep(SWEEP, [*overrides, f"search={search}", f"samples={samples}"], out=out)["trials"]
    return [trial["dev_f1"][-1] for trial in trials]


def both_searches(out: Path, overrides: list[str], count: int) -> dict[str, list[float]]:
    if not (out / "tpe").exists():
        scores(out / "random", overrides, "random", RANDOM_STARTS)
        shutil.copytree(out / "random", out / "tpe")
    return {search: scores(out / search, overrides, search, count) for search in SEARCHES}


def main() -> None:
    corpus, out, *overrides = sys.argv[1:]
    count = int(overrides.pop(0)) if overrides and overrides[0].isdecimal() else 24
    small = reduced(Path(corpus), Path(out, "corpus"))
    with ray_session():
        found = [
            both_searches(
                Path(out, f"seed-{seed}"), [f"data.path={small}", f"search_seed={seed}", *overrides], count
            )
            for seed in SEEDS
        ]
    for search in SEARCHES:
        curves = [list(accumulate(own[search], max)) for own in found]
        points = (f"{n}: {fmean(curve[n - 1] for curve in curves):.2f}" for n in range(4, count + 1, 4))
        later = fmean(fmean(own[search][RANDOM_STARTS:]) for own in found)
        print(f"{search:6}  mean best after", *points, f"mean of the later trials {later:.2f}", sep="  ")
    for seed, own in zip(SEEDS, found, strict=True):
        best = max(own["random"])
        reached = next((n for n, score in enumerate(own["tpe"], start=1) if score >= best), None)
        print(
            f"Seed {seed}: random's best {best:.2f}, TPE's {max(own['tpe']):.2f}, matched at trial {reached}"
        )


if __name__ == "__main__":
    main()
