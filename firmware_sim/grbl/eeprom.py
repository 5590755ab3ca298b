"""Grbl's settings on the reference rig."""

REFERENCE_SETTINGS: dict[int, float] = {
    **{0: 10, 1: 255, 2: 0, 3: 0, 4: 0, 5: 0, 6: 0, 10: 3, 11: 0.01, 12: 0.002, 13: 0},
    **{20: 0, 21: 0, 22: 1, 23: 0, 24: 600, 25: 3600, 26: 25, 27: 8, 30: 1000, 31: 0, 32: 0},
    **{100: 40, 101: 40, 102: 250, 110: 43200, 111: 43200, 112: 500},
    **{120: 13000, 121: 13000, 122: 10, 130: 360, 131: 360, 132: 200},
}


def listing(settings: dict[int, float]) -> list[str]:
    """Return the answer to `$$`."""
    return [
        f"${number}={value:.{3 if number >= 100 or number in (11, 12, 24, 25, 27) else 0}f}"
        for number, value in settings.items()
    ]
