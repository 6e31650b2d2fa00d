"""Running trials with Ray Tune, on one machine, a Ray cluster or a Slurm job."""
