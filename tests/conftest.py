import os

# The tests run side by side on small arrays, where extra threads only spin. Child processes inherit this.
for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")

# The tests start some two hundred processes, and each would otherwise compile the project again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
