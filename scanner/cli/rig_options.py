"""The options that choose a rig, real or simulated, for every command that drives one."""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hscube.errors import InputError
from scanner.cli.shared_options import PATH, stacked

if TYPE_CHECKING:
    from scanner.devices import RigOptions

Command = Callable[..., Any]

_OPTIONS = (
    click.option("--config", type=PATH, help="The rig's TOML file. Left out: the reference rig's values."),
    click.option(
        "--data-dir",
        type=click.Path(file_okay=False, path_type=Path),
        help="Where the rig keeps its whites, calibration and scans. Left out: the user's data folder.",
    ),
    click.option("--simulate", is_flag=True, help="Drive the simulated rig, not real hardware."),
    click.option(
        "--scene", type=PATH, help="A cube of reflectance to simulate. Left out: the built-in crop."
    ),
    click.option("--clouds", is_flag=True, help="Simulate passing clouds."),
    click.option("--wind", is_flag=True, help="Simulate leaves that sway by half a pixel."),
    click.option("--realtime", is_flag=True, help="Simulate in real time, not as fast as possible."),
    click.option(
        "--seed", type=click.IntRange(min=0), help="The seed of the simulated sky and noise. Left out: 0."
    ),
)


def rig_options(one_off: bool = False) -> Callable[[Command], Command]:
    """Add the options, and pass them on as `options: RigOptions`.

    A simulated `one_off` command starts from a new rig each time, unless it is given a data folder.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_options(config: Path | None, data_dir: Path | None, simulate: bool, **others: Any) -> Any:
            settings = {name: others.pop(name) for name in ("scene", "clouds", "wind", "realtime", "seed")}
            given = {
                name: value for name, value in settings.items() if value is not None and value is not False
            }
            if given and not simulate:
                raise InputError(f"--{next(iter(given))} is for the simulator. Add --simulate.")
            if simulate and one_off and not data_dir:
                # Windows cannot delete the simulator's memory file while it is mapped.
                scratch = tempfile.TemporaryDirectory(prefix="hsscan-", ignore_cleanup_errors=True)
                data_dir = Path(click.get_current_context().with_resource(scratch))
            return command(options=_chosen_rig(config, data_dir, simulate, given), **others)

        return stacked(*_OPTIONS)(with_options)

    return decorate


def _chosen_rig(
    config_file: Path | None, data_dir: Path | None, simulate: bool, settings: dict[str, Any]
) -> RigOptions:
    import platformdirs

    from scanner.devices import RigOptions, simulated, simulated_options
    from scanner.models import Config, load_config
    from scanner.store import References

    config = load_config(config_file) if config_file else Config()
    default_dir = platformdirs.user_data_path("hsscan-simulated" if simulate else "hsscan", appauthor=False)
    data_dir = (data_dir or default_dir).absolute()
    simulator_dir = data_dir / simulated.FOLDER_NAME
    was_simulated = simulator_dir.exists()
    if was_simulated != simulate and (was_simulated or References(data_dir).folder.exists()):
        kind = "simulated" if was_simulated else "real"
        raise InputError(
            f"{data_dir} belongs to a {kind} rig, whose whites and calibration are its own. "
            "Choose another --data-dir."
        )
    if not simulate:
        return RigOptions(config, data_dir)
    if "scene" in settings:
        simulated.checked_scene(settings["scene"])
        settings["scene"] = settings["scene"].absolute()
    if config.spectrometer.serial_number:  # it names a real unit, and the simulated one stands in
        any_unit = config.spectrometer.model_copy(update={"serial_number": None})
        config = config.model_copy(update={"spectrometer": any_unit})
    simulator_dir.mkdir(parents=True, exist_ok=True)
    return simulated_options(data_dir, config, **settings)
