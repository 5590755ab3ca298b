"""The learned design: a buildable mask, a Gaussian first estimate and an unrolled refinement."""
