"""The names of the methods. They have their own module so that checking a name does not load torch."""

from hscube.errors import InputError

DEFAULT_METHOD = "subspace-net"
METHODS = (DEFAULT_METHOD, "hs-dncnn")


def method_named(name: str | None) -> str:
    """Return the method that `name` stands for. None and "default" stand for the default."""
    if name is None or name == "default":
        return DEFAULT_METHOD
    if name not in METHODS:
        raise InputError(f"There is no restoration method {name!r}. Choose default, {' or '.join(METHODS)}.")
    return name
