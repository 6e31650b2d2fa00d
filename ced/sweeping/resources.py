"""What each trial asks of Ray."""

from collections.abc import Mapping

from ced.errors import UserError
from ced.sweeping.sweep_file import Resources

# By Ray's names, "CPU" and "GPU".
Amounts = Mapping[str, float]


def per_trial(resources: Resources, device: str, available: Amounts) -> dict[str, float]:
    """By default a trial takes a whole GPU where there are any."""
    if resources.gpu == 0 and device == "cuda":
        raise UserError("resources.gpu is 0, but train.device is cuda. Change one of them.")
    wants_gpu = device == "cuda" or (device == "auto" and available.get("GPU", 0) > 0)
    return {"CPU": resources.cpu, "GPU": float(wants_gpu) if resources.gpu is None else resources.gpu}


def require_available(request: Amounts, available: Amounts) -> None:
    """For one host, where Ray would wait for ever. A cluster may yet grow."""
    for name, amount in request.items():
        if amount > (present := available.get(name, 0)):
            raise UserError(
                f"a trial needs {amount:g} {name}, but this machine has {present:g}. "
                f"Lower resources.{name.lower()}{', or set train.device=auto' * (name == 'GPU')}."
            )
