"""How tasks help or harm one another, from R[i][j]: test F1 after task i on the types of task j."""

from statistics import fmean

from ced.data.score import Score
from ced.files import Json


def score_matrix(tasks: list[Json]) -> list[list[float]]:
    """Row i has i entries. Predictions range over all the classes known after task i."""

    def f1(after: Json, of: Json) -> float:
        counts = [after["test_by_type"][name] for name in of["types"]]
        return Score(*(sum(c[key] for c in counts) for key in ("correct", "predicted", "gold"))).f1

    return [[f1(after, of) for of in tasks[: index + 1]] for index, after in enumerate(tasks)]


def transfer_scores(tasks: list[Json]) -> Json:
    """Backward: the mean of R[last][j] − R[j][j] over the earlier tasks.

    Forward: the mean of R[j][j] − Aⱼ over the later tasks, where Aⱼ is the F1 of a fresh model that learnt
    task j alone. Either is None where it has no term.
    """
    matrix = score_matrix(tasks)
    backward = [matrix[-1][j] - matrix[j][j] for j in range(len(tasks) - 1)]
    forward = [matrix[j][j] - task["alone"]["f1"] for j, task in enumerate(tasks) if "alone" in task]
    return {
        "score_matrix": matrix,
        "backward_transfer": fmean(backward) if backward else None,
        "forward_transfer": fmean(forward) if forward else None,
    }


def transfer_metrics(tasks: list[Json]) -> dict[str, float]:
    """What is logged of these after the last of the tasks."""
    scores = transfer_scores(tasks)
    row = {f"test_f1_on_task_{j}": f1 for j, f1 in enumerate(scores.pop("score_matrix")[-1], start=1)}
    return {f"eval/{name}": value for name, value in (row | scores).items() if value is not None}
