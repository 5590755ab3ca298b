"""The training loop that the restoration and coded-aperture networks share. It loads torch."""
