import numpy as np
import pytest
import serial
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from firmware_sim.controls import Controls
from scanner.devices import DeviceError, DeviceOpener, StreamingMotors, open_rig, simulated_options
from scanner.geometry import Timeline
from scanner.models import Config

ANGLE = st.floats(-2000, 2000)


def true_angles(rig):
    return np.divide(rig.simulator.shafts.at(rig.clock.now()), 40)


def same_turn(first_deg, second_deg):
    return np.allclose((np.subtract(first_deg, second_deg) + 180) % 360, 180, atol=1e-6, rtol=0)


def circle(legs, leg_s, radius_deg=100):
    turn = np.linspace(0, 2 * np.pi, legs + 1)
    corners = np.round(radius_deg * np.column_stack([np.sin(turn), 1 - np.cos(turn)]) * 40) / 40
    speeds = np.linalg.norm(np.diff(corners, axis=0), axis=1) / leg_s
    return corners, speeds, [tuple(row) for row in np.column_stack([corners[1:], speeds])]


def follow(rig, frame_s=0.01):
    reports = []
    while rig.motors.streaming():
        rig.clock.sleep(frame_s)
        reports += rig.motors.pump(True)
    return reports


@pytest.fixture
def rig(rig_with):
    rig = rig_with()
    rig.motors.move_to((0, 0))
    return rig


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(first=ANGLE, second=ANGLE)
def test_a_move_returns_at_rest_on_the_nearest_step(rig, first, second):
    reached = rig.motors.move_to((first, second))
    assert np.abs(np.subtract(reached, (first, second))).max() <= 0.0125 + 1e-9
    assert same_turn(true_angles(rig), reached)
    assert rig.motors.position() == reached


@pytest.mark.parametrize(
    "simulation",
    [
        {"grbl_settings": {23: 1}},
        {"grbl_settings": {23: 3, 27: 6.5}},
        {"grbl_settings": {10: 0}},
        {"serial_latency_ms": 16},
    ],
)
def test_the_zero_is_at_the_switches_however_grbl_is_set(rig_with, simulation):
    rig = rig_with(**simulation)
    rig.motors.move_to((30, -70))
    assert same_turn(true_angles(rig), (30, -70))
    assert rig.motors.position() == (30, -70)


@pytest.mark.parametrize("report_mask", [2, 3])
def test_a_stored_work_offset_does_not_shift_the_prisms(tmp_path, report_mask):
    wires = DeviceOpener(simulated_options(tmp_path, grbl_settings={10: report_mask}))
    port = serial.serial_for_url(wires.port, timeout=1)
    port.read(1000)
    port.write(b"$X\nG10 L2 P1 X12.345 Y-6.01\n")
    assert port.read(1000).count(b"ok") == 2
    motors = wires.motors()
    motors.home()
    assert motors.move_to((30, -70)) == motors.position() == (30, -70)
    assert same_turn(np.divide(wires.simulator.shafts.steps, 40), (30, -70))


def test_other_gearing_and_a_reversed_motor(rig_with):
    config = Config(motors={"steps_per_deg": 17.778, "reversed": (False, True)})
    rig = rig_with(config, steps_per_deg=17.778)
    assert rig.motors.move_to((90, 45)) == rig.motors.position() == pytest.approx((90, 45), abs=0.03)
    assert rig.simulator.shafts.steps == pytest.approx((1600, -800), abs=1)


@pytest.mark.parametrize(
    ("wrong", "fix"), [({100: 250}, "$100=40"), ({13: 1}, "$13=0"), ({21: 1}, "$21=0"), ({22: 0}, "$22=1")]
)
def test_settings_that_would_spoil_a_scan_are_refused_and_left_alone(tmp_path, wrong, fix):
    wires = DeviceOpener(simulated_options(tmp_path, grbl_settings=wrong))
    before = dict(wires.simulator.controller.settings)
    with pytest.raises(DeviceError) as refusal:
        wires.motors().home()
    assert fix in str(refusal.value)
    assert wires.simulator.controller.settings == before


@pytest.mark.parametrize("latency_ms", [0.75, 8])
def test_a_stream_keeps_its_pace_and_reports_true_positions(rig_with, latency_ms):
    rig = rig_with(serial_latency_ms=latency_ms)
    rig.motors.move_to((0, 0))
    assert isinstance(rig.motors, StreamingMotors)
    corners, speeds, segments = circle(300, 0.01)
    start_s = rig.clock.now()
    rig.motors.stream(segments)
    reports = follow(rig)
    assert rig.clock.now() - start_s == pytest.approx(
        Timeline(corners, speeds, rig.motors.limits()).duration_s, abs=0.15
    )
    assert same_turn(true_angles(rig), (0, 0))
    shafts = rig.simulator.shafts
    misses = [
        np.divide(shafts.at(each.asked_s + latency_ms / 1000), 40) - each.angles_deg for each in reports
    ]
    assert np.median(np.linalg.norm(misses, axis=1)) < 210 * 0.002  # 2 ms of travel


def test_short_legs_are_kept_fed_between_long_frames(rig):
    start_s = rig.clock.now()
    rig.motors.stream(circle(150, 0.02)[2])  # ten lines a frame, and Grbl's buffer takes five
    follow(rig, frame_s=0.2)
    assert rig.clock.now() - start_s < 1.25 * 3


@pytest.mark.parametrize("after_s", [0, 0.004, 0.1, 0.7, 1.6])
def test_abort_keeps_the_position(rig, after_s):
    rig.motors.stream(circle(150, 0.01)[2])
    for _ in range(round(after_s / 0.004)):
        rig.clock.sleep(0.004)
        rig.motors.pump(True)
    rig.motors.abort()
    assert not rig.motors.streaming()
    assert same_turn(true_angles(rig), rig.motors.position())
    rig.motors.move_to((5, 5))
    assert same_turn(true_angles(rig), (5, 5))


@pytest.mark.parametrize("fault", ["alarm", "banner", "line_noise", "reply_noise", "serial_unplug"])
def test_no_frame_is_given_after_a_motor_fault_and_reopening_recovers(tmp_path, fault):
    options = simulated_options(tmp_path)
    with open_rig(options) as rig, pytest.raises(DeviceError):
        Controls(tmp_path).inject(fault)
        rig.motors.move_to((100, 50))
        rig.spectrometer.read_fresh()
    with open_rig(options) as rig:
        rig.motors.move_to((100, 50))
        rig.spectrometer.read_fresh()
        assert same_turn(true_angles(rig), (100, 50))


@pytest.mark.parametrize("fault", ["alarm", "banner", "reply_noise", "serial_unplug"])
def test_a_fault_ends_a_stream(rig, fault):
    rig.simulator.controls.inject(fault, after_s=0.5)
    rig.motors.stream(circle(150, 0.01)[2])
    with pytest.raises(DeviceError):
        follow(rig)


def test_homing_again_may_follow_a_move(rig):
    rig.motors.move_to((400, 90))
    rig.motors.home()
    assert rig.motors.position() == (-8, -8)
    assert same_turn(true_angles(rig), (-8, -8))


def test_failed_homing_is_an_error_despite_its_ok(tmp_path):
    Controls(tmp_path).inject("failed_homing")
    with pytest.raises(DeviceError, match="no switch was found"), open_rig(simulated_options(tmp_path)):
        pass


@pytest.mark.parametrize("z_settings", [{}, {112: 200, 132: 300}, {122: 0.1}])
def test_a_stock_build_is_named_and_not_taken_for_a_cable_fault(rig_with, z_settings):
    with pytest.raises(DeviceError, match=r"homes Z.*docs/rig\.md"):
        rig_with(homes_z=True, grbl_settings=z_settings)


@pytest.mark.parametrize("slow", [{26: 10_000}, {110: 500, 111: 500}])
def test_homing_is_given_the_time_that_grbls_settings_need(rig_with, slow):
    motors = rig_with(grbl_settings=slow).motors
    motors.move_to((10, 10))  # just past the switches
    motors.home()
    assert motors.position() == (-8, -8)


@pytest.mark.parametrize("before", ["", "ok\r\n<Idle|MPos:1.0"])
def test_a_banner_left_in_the_adapter_is_not_taken_for_the_restart(rig_with, before):
    rig = rig_with(left_in_adapter=f"{before}\r\nGrbl 1.1h ['$' for help]\r\n")
    assert same_turn(rig.motors.move_to((30, -70)), true_angles(rig))


def test_lost_steps_are_invisible_until_homing(tmp_path):
    with open_rig(simulated_options(tmp_path)) as rig:
        rig.simulator.controls.inject("lost_steps", after_s=0.05)
        assert rig.motors.move_to((200, 200)) == rig.motors.position()
        assert same_turn(true_angles(rig), (196, 200))
    with open_rig(simulated_options(tmp_path)) as rig:
        assert same_turn(rig.motors.move_to((200, 200)), true_angles(rig))


@pytest.mark.parametrize("angle", [70_000, float("nan")])
def test_angles_that_grbl_cannot_hold_are_refused(rig, angle):
    with pytest.raises(DeviceError, match="65536"):
        rig.motors.move_to((0, angle))


def test_a_rig_without_switches_parks_and_knows_when_it_could_not(tmp_path):
    options = simulated_options(tmp_path, home_switches=False)
    with open_rig(options) as rig:
        rig.motors.stream(circle(150, 0.01, radius_deg=300)[2])
        rig.clock.sleep(0.3)
    with open_rig(options) as rig:
        assert same_turn(rig.motors.move_to((20, 30)), true_angles(rig))
        rig.simulator.controls.inject("banner")
    with pytest.raises(DeviceError, match="hsscan jog"), open_rig(options):
        pass


def test_steps_per_degree_that_grbl_lists_rounded_are_no_fault(rig_with):
    rig = rig_with(steps_per_deg=80 / 3)
    for turns in (1, 7, -20, 50):
        rig.motors.move_to((360 * turns + 0.1, -360 * turns))
        assert rig.motors.position() == pytest.approx((360 * turns + 0.1, -360 * turns), abs=0.02)
