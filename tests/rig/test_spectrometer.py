import errno
import socket

import numpy as np
import pytest
from usb.core import USBError

from firmware_sim.controls import Controls
from hscube.errors import InputError
from hscube.light import FLAME_AXIS_NM
from scanner.devices import DeviceError, open_rig, simulated_options
from scanner.devices.diagnosis import count_stale_frames
from scanner.geometry import Risley
from scanner.models import Config

PANEL, RIM = (tuple(Risley(Config().pointing).angles(each)) for each in [(2, -8.3), (2, -9.3)])
MODELS = {"free-running": 1, "buffered": 2, "two-then-idle": 2, "on-demand": 0}


def signal(rig, counts):
    """Return linear counts, as the spectrometer's own description says to."""
    info = rig.spectrometer.info
    lit = (counts - counts[..., info.dark_pixels].mean()) * info.counts_scale
    return lit / np.polynomial.polynomial.polyval(lit, info.nonlinearity)


def green(rig, counts):
    return signal(rig, counts)[np.abs(np.subtract(rig.spectrometer.info.wavelengths_nm, 550)) < 10].mean()


def frames(rig, exposure_ms, count):
    rig.spectrometer.set_exposure(exposure_ms)
    return np.array([rig.spectrometer.read_fresh().counts for _ in range(count)])


def worst_error(rig):
    """Alternate between white and black at three exposures; return the worst error as a share of white."""
    rig.motors.move_to(PANEL)
    white = green(rig, frames(rig, 200, 4)[-1]) / 200
    errors = []
    for turn, pause_s in enumerate(np.linspace(0, 0.7, 16)):
        rig.clock.sleep(pause_s)
        exposures_ms = (10, 50, 200) if turn < 12 else (200,)
        rig.spectrometer.set_exposure(exposures_ms[0])
        rig.motors.move_to(PANEL if turn % 2 else RIM)
        for exposure_ms in exposures_ms:
            seen = green(rig, frames(rig, exposure_ms, 1)[0]) / exposure_ms / white
            errors.append(abs(seen - (1 if turn % 2 else 0.02)))
    return max(errors)


@pytest.mark.parametrize("model", MODELS)
def test_no_frame_is_stale_and_the_stale_ones_are_counted(rig_with, model):
    rig = rig_with(frame_model=model)
    assert worst_error(rig) < 0.03
    assert count_stale_frames(rig.spectrometer, rig.clock) == MODELS[model]


@pytest.mark.parametrize("model", ["free-running", "buffered", "two-then-idle"])
def test_discarding_too_few_gives_wrong_values(rig_with, model):
    config = Config(spectrometer={"stale_frames": MODELS[model] - 1})
    assert worst_error(rig_with(config, frame_model=model)) > 0.5


def test_the_flame_t_describes_itself_and_no_socket_is_opened(rig_with, monkeypatch):
    monkeypatch.delattr(socket, "socket")
    info = rig_with().spectrometer.info
    assert (info.model, info.dark_pixels, info.saturation_counts) == ("USB4000", list(range(5, 16)), 65535)
    assert info.wavelengths_nm == pytest.approx(FLAME_AXIS_NM)


def test_a_flame_s_is_chosen_by_its_serial_number(rig_with):
    both = ("FLAME-T", "FLAME-S")
    rig = rig_with(Config(spectrometer={"serial_number": "flms-sim"}), spectrometers=both)
    assert (rig.spectrometer.info.model, len(rig.spectrometer.read_fresh().counts)) == ("FLAMES", 2048)
    assert worst_error(rig) < 0.03
    for serial_number in (None, "FLMS00001"):
        with pytest.raises(DeviceError, match="FLMT-SIM or FLMS-SIM"):
            rig_with(Config(spectrometer={"serial_number": serial_number}), spectrometers=both)


@pytest.mark.parametrize("saturation_counts", [65535, 41000])
def test_counts_are_linear_once_corrected_and_saturate(rig_with, saturation_counts):
    rig = rig_with(cover="white", vignetting=0, saturation_counts=saturation_counts)
    info = rig.spectrometer.info
    short, long = frames(rig, 20, 30).mean(axis=0), frames(rig, 200, 30).mean(axis=0)
    assert long.max() * info.counts_scale == pytest.approx(52_000, rel=0.01)
    assert green(rig, long) / green(rig, short) == pytest.approx(10, rel=0.004)
    assert frames(rig, 400, 1).max() == saturation_counts == pytest.approx(info.saturation_counts)


def test_noise_is_read_noise_and_shot_noise(rig_with):
    rig = rig_with(cover="white")
    counts = frames(rig, 100, 60)
    linear = signal(rig, counts)
    assert counts[:, 5:16].mean() == pytest.approx(1500, abs=12)
    assert np.mean(linear.var(axis=0, ddof=1) / (50**2 + linear.mean(axis=0) / 1.5)) == pytest.approx(
        1, abs=0.03
    )


def test_frames_keep_the_spectrometers_own_pace_and_one_can_be_dropped(rig_with):
    rig = rig_with()
    rig.spectrometer.read_fresh()
    rig.simulator.controls.inject("dropped_frame", after_s=5)
    times_s = np.array([rig.spectrometer.read_next().received_s for _ in range(1000)])
    numbers = np.cumsum(np.rint(np.diff(times_s, prepend=times_s[0]) / 0.01))
    assert numbers[-1] == 1000
    assert np.polyfit(numbers, times_s, 1)[0] / 0.01 - 1 == pytest.approx(100e-6, rel=0.1)
    assert np.std(np.diff(times_s)[:400]) > 0.0001


def test_a_long_exposure_may_run_out_after_a_short_one_is_set(rig_with):
    rig = rig_with(cover="white", light=0.01)
    assert green(rig, frames(rig, 5000, 1)[0]) / green(rig, frames(rig, 500, 1)[0]) == pytest.approx(
        10, rel=0.05
    )


def test_an_impossible_exposure_names_the_limits(rig_with):
    with pytest.raises(InputError, match=r"3\.8 and 65534 ms"):
        rig_with().spectrometer.set_exposure(1)


@pytest.mark.parametrize("fault", ["usb_silence", "short_frame", "shifted_frame", "usb_unplug"])
@pytest.mark.parametrize("unit", ["FLAME-T", "FLAME-S"])
def test_a_bad_frame_is_an_error_and_reopening_recovers(tmp_path, fault, unit):
    options = simulated_options(tmp_path, spectrometers=(unit,), cover="cap")
    with open_rig(options) as rig, pytest.raises(DeviceError, match="USB cable"):
        Controls(tmp_path).inject(fault)
        rig.spectrometer.read_next()
    with open_rig(options) as rig:
        assert rig.spectrometer.read_fresh().counts.max() < 1800


def test_a_missing_or_busy_device_is_named_until_it_is_back(tmp_path):
    controls, options = Controls(tmp_path), simulated_options(tmp_path)
    controls.change(spectrometer_plugged=False, motors_plugged=False)
    controls.inject("failed_open")
    for message, cure in [
        ("Cannot open the motor controller", {"motors_plugged": True}),
        ("No spectrometer", {"spectrometer_plugged": True}),
        ("other program", {}),
    ]:
        with pytest.raises(DeviceError, match=message), open_rig(options):
            pass
        controls.change(**cure)
    with open_rig(options) as rig:
        assert len(rig.spectrometer.read_fresh().counts) == 3648


def test_a_usb_1_port_is_named(rig_with, monkeypatch):
    monkeypatch.setattr("firmware_sim.flame._HIGH_SPEED", 0)
    with pytest.warns(UserWarning, match="USB1.0"), pytest.raises(DeviceError, match="USB 1 port"):
        rig_with()


@pytest.mark.parametrize("unit", ["FLAME-T", "FLAME-S"])
@pytest.mark.parametrize(
    ("slot", "text", "read"),
    [
        ("0", "FLMT01234567890", lambda info: info.serial_number == "FLMT01234567890"),
        ("1", "1.95123456e+002", lambda info: info.wavelengths_nm[0] == 195.123456),
        ("7", "-4.1234567e-007", lambda info: info.nonlinearity == [1, -4.1234567e-7, -3e-12]),
    ],
    ids=["serial number", "wavelength", "nonlinearity"],
)
def test_an_eeprom_slot_that_fills_all_15_bytes_is_read_whole(rig_with, unit, slot, text, read):
    assert read(rig_with(spectrometers=(unit,), eeprom={slot: text}).spectrometer.info)


@pytest.mark.parametrize(
    ("system", "refusal", "advice"),
    [
        ("linux", USBError("Access denied", errno=errno.EACCES), "udev"),
        ("win32", USBError("Access denied", errno=errno.EACCES), "other program"),
        ("darwin", USBError("Access denied", errno=errno.EACCES), "other program"),
        ("win32", NotImplementedError("Operation not supported"), "WinUSB"),
        ("linux", NotImplementedError("Operation not supported"), "plug it in again"),
    ],
)
def test_the_advice_on_a_refused_open_fits_the_system(rig_with, monkeypatch, system, refusal, advice):
    def refuse(*arguments):
        raise refusal

    monkeypatch.setattr("firmware_sim.usb_bus.UsbBus.set_configuration", refuse)
    monkeypatch.setattr("scanner.devices.ocean.platform", system, raising=False)
    with pytest.raises(DeviceError, match=advice):
        rig_with()
