"""The papers' protocols, run through the same training, forecasting and sums as everything else."""
