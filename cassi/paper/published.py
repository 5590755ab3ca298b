"""The figures that Tao et al. (2020) print, by the names of their tables' rows."""

SYSTEMS = ("SD-mono", "SD-RGB", "DD-mono", "DD-RGB")

# Table 1: (mu, J) for each of the systems.
COHERENCE = {
    "K-SVD, random": ((1, 0.9872), (1, 0.9857), (1, 0.9848), (1, 0.9817)),
    "INK-SVD, random": ((0.9537, 0.6709), (0.9408, 0.6400), (0.9176, 0.5675), (0.8507, 0.5016)),
    "K-SVD, blue noise": ((1, 0.9838), (1, 0.9824), (1, 0.9822), (1, 0.9801)),
}

# Table 2.
J = {
    "CA0 D0": 0.9817,
    "CA1 D0": 0.9805,
    "CA0 D1": 0.8267,
    "CA1 D1": 0.8116,
    "CA2 D1": 0.8096,
    "CA2 D2": 0.8189,
}

# Tables 2 to 4: PSNR in dB, SSIM and SAM, each the mean over the paper's three images.
QUALITY = {
    "CA0 D0": (34.60, 0.9864, 0.132),
    "CA1 D0": (35.27, 0.9884, 0.124),
    "CA0 D1": (40.12, 0.9960, 0.067),
    "CA1 D1": (40.43, 0.9962, 0.064),
    "CA2 D1": (40.46, 0.9963, 0.064),
    "CA2 D2": (40.82, 0.9965, 0.061),
    "SD-mono": (33.17, 0.9822, 0.116),
    "SD-RGB": (34.87, 0.9874, 0.108),
    "DD-mono": (34.15, 0.9847, 0.133),
    "DD-RGB": (34.92, 0.9875, 0.127),
    "SD-mono, OD": (34.92, 0.9864, 0.106),
    "SD-mono, BN": (35.35, 0.9890, 0.105),
    "DD-RGB, optimised": (40.82, 0.9965, 0.061),
    "0.001, plain": (34.90, 0.9875, 0.127),
    "0.001, optimised": (40.68, 0.9964, 0.063),
    "0.005, plain": (34.27, 0.9817, 0.133),
    "0.005, optimised": (38.36, 0.9940, 0.089),
    "0.01, plain": (33.44, 0.9822, 0.150),
    "0.01, optimised": (35.93, 0.9894, 0.129),
}
