"""How the detector of the last task teaches the present one: `loss.distillation`."""
