"""The simulated controller, as any Grbl sender meets it."""

import os

import numpy as np
import pytest
import serial
from hypothesis import given, settings
from hypothesis import strategies as st

from firmware_sim.settings import Simulation
from firmware_sim.simulator import Simulator
from scanner.devices.connect import SystemClock
from scanner.devices.grbl import GrblMotors
from scanner.models import MotorsConfig

BANNER = "Grbl 1.1h ['$' for help]"


class Terminal:
    def __init__(self, folder, **simulation):
        self.simulator = Simulator(Simulation(**simulation), folder)
        self.port = serial.serial_for_url(self.simulator.serial_url, timeout=0)
        self.greeting = self.say(b"", 1)

    def say(self, data, seconds=0.05):
        self.port.write(data)
        self.simulator.clock.sleep(seconds)
        return self.port.read(10_000).decode().splitlines()


@pytest.fixture
def grbl(tmp_path):
    return Terminal(tmp_path, home_switches=False)


def test_a_rig_with_homing_starts_locked(tmp_path):
    grbl = Terminal(tmp_path)
    assert grbl.greeting == ["", BANNER, "[MSG:'$H'|'$X' to unlock]"]
    assert grbl.say(b"G0 X1\n") == ["error:9"]
    assert grbl.say(b"$H\n?", 0.5) == []
    report, answer = grbl.say(b"", 10)
    assert report.startswith("<Home|MPos:-8.000,-8.000,0.000")
    assert answer == "ok"


def test_failed_homing_still_answers_ok(tmp_path):
    grbl = Terminal(tmp_path)
    grbl.simulator.controls.inject("failed_homing")
    assert grbl.say(b"$H\n", 15)[:4] == ["ALARM:9", "ok", "", BANNER]


@pytest.mark.parametrize(("z_travel", "seconds"), [(200, 36.9), (1, 0.778)])
def test_a_stock_build_seeks_z_for_as_long_as_the_real_firmware(tmp_path, z_travel, seconds):
    grbl = Terminal(tmp_path, homes_z=True, grbl_settings={132: z_travel})
    assert grbl.say(b"$H\n", 0.99 * seconds) == []
    assert grbl.say(b"", 0.02 * seconds + 0.255)[0] == "ALARM:9"
    grbl.say(b"", 1)
    assert grbl.say(b"?")[0].startswith(f"<Alarm|MPos:0.000,0.000,{1.5 * z_travel:.3f}|")


@pytest.mark.parametrize(
    ("line", "code"),
    {
        **{"12": 1, "Y": 2, "$77=1": 3, "$110=-5": 4, "$H": 5, "$0=1": 6, "$20=1": 10, "X" + "0" * 80: 11},
        **{"G0 Y2e-2": 20, "G91 G90": 21, "G1 Y3": 22, "G1 G0 Y1": 24, "Y1 Y2": 25, "G4": 28, "Y1 P2": 36},
    }.items(),
)
def test_errors_have_grbls_numbers(grbl, line, code):
    assert grbl.say(f"{line}\n".encode()) == [f"error:{code}"]


def test_ok_means_queued_and_a_dwell_waits_for_the_stop(grbl):
    assert grbl.say(b"g0 x 360.012 (far)\nG4 P0\n", 0.5) == ["ok"]
    assert grbl.say(b"", 0.1) == ["ok"]
    assert grbl.say(b"?")[0].startswith("<Idle|MPos:360.000,0.000,0.000|Bf:15,128|")


def test_cr_lf_is_two_lines(grbl):
    assert grbl.say(b"G90\r\n") == ["ok", "ok"]


def test_the_planner_holds_15_blocks(grbl):
    assert len(grbl.say(b"G91G1F60\n" + b"X1\n" * 20, 0.5)) == 1 + 15


def test_bytes_beyond_128_vanish(grbl):
    grbl.say(b"G4 P0.2\n", 0.01)
    assert grbl.say(b"G90\n" * 50, 1) == ["ok"] * (1 + 128 // 4)


def test_a_reset_in_motion_is_an_alarm_but_after_a_hold_it_is_not(grbl):
    grbl.say(b"G0 X700\nG4 P0\n", 0.1)
    grbl.say(b"!", 0.2)
    assert grbl.say(b"?")[0].startswith("<Hold:0|")
    assert grbl.say(b"\x18") == ["ok", "", BANNER]
    grbl.say(b"G0 X700\n", 0.1)
    assert grbl.say(b"\x18", 1)[:3] == ["ALARM:3", "", BANNER]


def test_a_hold_resumes_and_a_jog_cancels(grbl):
    grbl.say(b"G0 X300\n", 0.1)
    grbl.say(b"!", 0.2)
    grbl.say(b"~", 1)
    assert grbl.say(b"$J=G91 Y900 F6000\n?", 0.1) and grbl.say(b"?")[0].startswith("<Jog|MPos:300.000,")
    grbl.say(b"\x85", 0.2)
    state, position = grbl.say(b"?")[0].split("|")[:2]
    assert state == "<Idle"
    assert 10 < float(position.split(",")[1]) < 30


@pytest.mark.parametrize("travel_deg", [0.05, 2, 20, 200])
def test_a_move_takes_its_trapezoid_and_a_few_milliseconds(rig_with, travel_deg):
    rig = rig_with()
    rig.motors.move_to((0, 0))
    rig.motors.position()
    start_s = rig.clock.now()
    rig.motors.move_to((travel_deg, -travel_deg / 2))
    motion_s = 2 * (travel_deg / 13_000) ** 0.5 if travel_deg < 39.9 else travel_deg / 720 + 720 / 13_000
    assert 0.0035 < rig.clock.now() - start_s - motion_s < 0.008


def test_a_move_that_is_too_slow_runs_at_the_slowest_step_rate(grbl):
    grbl.say(b"G1 X10 F6\n", 2)  # 4 steps a second
    assert grbl.simulator.shafts.at(grbl.simulator.clock.now())[0] == pytest.approx(2 * 30.5, abs=0.5)


def test_a_report_waits_while_the_next_line_is_planned(grbl):
    def position_in(report):
        return float(report.removeprefix("<Run|MPos:").split(",")[0])

    grbl.say(b"G91G1F15000\n" + b"X2.5000000Y0.0000000\n" * 5, 0.01)
    lines, waits_ms = 5, []
    for _ in range(150):
        asked_deg = grbl.simulator.shafts.at(grbl.simulator.clock.now())[0] / 40
        answers = grbl.say(b"?" + b"X2.5000000Y0.0000000\n" * (5 - lines), 0.0137)
        lines = 5 - answers.count("ok")
        waits_ms += [(position_in(each) - asked_deg) / 0.25 for each in answers if each.startswith("<Run")]
    assert 2 < np.ptp(waits_ms[20:]) < 4


def test_lines_of_2_ms_starve_the_planner_and_lines_of_10_ms_do_not(rig_with):
    def seconds_and_blocks(leg_s):
        rig = rig_with()
        rig.motors.move_to((0, 0))
        start_s, blocks = rig.clock.now(), []
        rig.motors.stream([(500 * leg_s * leg, 0, 500) for leg in range(1, round(1 / leg_s) + 1)])
        while rig.motors.streaming():
            rig.clock.sleep(0.002)
            rig.motors.pump(round(rig.clock.now() / 0.002) % 50 == 0)
            blocks.append(len(rig.simulator.controller.motion.blocks))
        return rig.clock.now() - start_s, blocks[len(blocks) // 2]

    (fed_s, fed_blocks), (starved_s, starved_blocks) = seconds_and_blocks(0.01), seconds_and_blocks(0.002)
    assert fed_s < 1.15 < 1.4 < starved_s
    assert starved_blocks < 10 < fed_blocks


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_the_driver_reaches_it_on_a_real_terminal(tmp_path):
    from firmware_sim.terminal import on_terminal

    simulator = Simulator(Simulation(realtime=True), tmp_path)
    with on_terminal(simulator.serial_line) as path:
        motors = GrblMotors(MotorsConfig(port=path), SystemClock())
        motors.home()
        motors.move_to((10, -20))
        assert motors.position() == (10, -20)
        motors.close()
    assert simulator.shafts.steps == (400, -800)


WORDS = [
    *("G0", "G1", "G4P0", "G91", "G90", "G92", "G93", "G94", "G53", "X1", "X-40.5", "Y0.01", "F9000", "F30"),
    *("$J=", "$X", "$H", "$$", "?", "!", "~", "\x18", "\x85", "(", ";", ".", "\r"),
]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.lists(st.sampled_from(WORDS), max_size=5), st.floats(0, 0.1)), max_size=12))
def test_a_reset_brings_it_back_from_any_dialogue(tmp_path_factory, dialogue):
    grbl = Terminal(tmp_path_factory.mktemp("grbl"))
    grbl.say(b"$X\n")
    for words, seconds in dialogue:
        grbl.say("".join([*words, "\n"]).encode("latin-1"), seconds)
    assert BANNER in grbl.say(b"\x18", 2)
    grbl.say(b"$X\nG0 X3 Y4\n", 10)
    assert grbl.say(b"?")[0].startswith("<Idle|MPos:3.000,4.000,")
