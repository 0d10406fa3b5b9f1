import errno
import os
import shutil
import subprocess
from contextlib import closing

import numpy as np
import pytest

from firmware_bridge.controller import patterns
from firmware_bridge.controller.patterns import BUZZER, FAULT, FAULT_LAMP, LAMP, MUTED, Patterns
from firmware_bridge.outputs import gpio
from firmware_bridge.outputs.settings import GpioSettings, SoundSettings
from firmware_bridge.outputs.sound import RATE_HZ, Sound
from tests.service.wires import TICK_NS, wait_for

needs_aplay = pytest.mark.skipif(not shutil.which("aplay"), reason="needs aplay (alsa-utils)")


class Driver:
    """Updates an output on a clock of its own."""

    def __init__(self, output):
        self.output, self.now_ns = output, 0

    def tick(self, stage=0, flags=0, step_ns=TICK_NS):
        self.now_ns += step_ns
        self.output.update(self.now_ns, 40, stage, flags)
        return self.output.problem


def trace(bit, stage, flags=0, has_fault_lamp=True):
    shown = Patterns(has_fault_lamp)
    return "".join("#" if shown.levels(40, stage, flags) & bit else "." for _ in range(26))


def test_stages_grow_more_insistent_and_start_at_once():
    assert trace(LAMP, patterns.SILENT) == trace(BUZZER, patterns.VISUAL) == "." * 26
    assert trace(LAMP, patterns.VISUAL) == "###########.....##########"
    assert trace(BUZZER, patterns.CHIME) == "#####....................#"
    assert trace(BUZZER, patterns.URGENT) == "####..####..####..####..##"


def test_a_fault_is_steady_and_never_hides_a_warning():
    assert trace(FAULT_LAMP, patterns.URGENT, FAULT) == "#" * 26
    assert trace(LAMP, patterns.SILENT, FAULT, has_fault_lamp=False) == "#" * 26
    assert trace(LAMP, patterns.URGENT, FAULT, has_fault_lamp=False) == trace(LAMP, patterns.URGENT)


def test_mute_silences_the_buzzer_and_leaves_the_lamp():
    assert "#" not in trace(BUZZER, patterns.URGENT, MUTED)
    assert trace(LAMP, patterns.URGENT, MUTED) == trace(LAMP, patterns.URGENT)


@needs_aplay
@pytest.mark.parametrize(
    ("stage", "flags", "pitch_hz"), [(0, patterns.SELF_TEST, 900), (2, 0, 1200), (3, 0, 1800)]
)
def test_each_stage_reaches_alsa_as_its_own_sound(tmp_path, stage, flags, pitch_hz):
    played = tmp_path / "played.raw"

    def loudest_hz():
        driver.tick(stage, flags, step_ns=0)
        levels = np.fromfile(played, "<i2") if played.exists() else []
        if np.count_nonzero(levels) < 500:
            return None
        return round(np.abs(np.fft.rfft(levels)).argmax() * RATE_HZ / len(levels), -2)

    with closing(Sound(SoundSettings(f"file:FILE={played},FORMAT=raw"))) as sound:
        driver = Driver(sound)
        wait_for(lambda: loudest_hz() == pitch_hz)


@needs_aplay
def test_a_missing_sound_card_is_a_fault_in_alsas_words():
    with closing(Sound(SoundSettings("no-such-card"))) as sound:
        driver = Driver(sound)
        wait_for(lambda: "audio open error" in (driver.tick() or ""))


def test_a_player_that_is_absent_or_stuck_is_a_fault_until_one_plays(tmp_path, monkeypatch):
    def provide(program):
        (tmp_path / "draft").write_text(f"#!/bin/sh\nexec {program}\n")
        (tmp_path / "draft").chmod(0o755)
        (tmp_path / "draft").rename(tmp_path / "aplay")

    sleep, cat = shutil.which("sleep"), shutil.which("cat")
    monkeypatch.setenv("PATH", str(tmp_path))
    with closing(Sound(SoundSettings())) as sound:
        driver = Driver(sound)
        wait_for(lambda: "install alsa-utils" in (driver.tick() or ""))
        provide(f"{sleep} 60")
        wait_for(lambda: "takes no sound" in driver.tick(patterns.URGENT))
        assert all(driver.tick(patterns.URGENT) for _ in range(200))
        provide(cat)
        wait_for(lambda: driver.tick() is None)


def test_gpio_requests_are_laid_out_as_in_the_kernels_header(tmp_path):
    request = gpio.LINE_REQUEST.pack(
        17, 27, *[0] * 62, b"eyesup", gpio.OUTPUT | gpio.ACTIVE_LOW, 2, 9
    )
    (tmp_path / "probe.c").write_text(f"""
        #include <linux/gpio.h>
        #include <stdio.h>
        int main(void) {{
            static struct gpio_v2_line_request request = {{
                .offsets = {{17, 27}}, .consumer = "eyesup", .num_lines = 2, .fd = 9,
                .config.flags = GPIO_V2_LINE_FLAG_OUTPUT | GPIO_V2_LINE_FLAG_ACTIVE_LOW}};
            struct gpio_v2_line_values values = {{.bits = 1, .mask = 3}};
            fwrite(&request, sizeof request, 1, stdout);
            fwrite(&values, sizeof values, 1, stdout);
            return GPIO_V2_GET_LINE_IOCTL != {gpio.GET_LINE}u
                || GPIO_V2_LINE_SET_VALUES_IOCTL != {gpio.SET_VALUES}u;
        }}""")
    subprocess.run(["cc", "probe.c", "-o", "probe"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "probe"]) == request + gpio.LINE_VALUES.pack(1, 3)


class Chip:
    """Answers the two ioctls as the kernel would."""

    def __init__(self):
        self.lines, self.high, self.present = [], set(), True

    def ioctl(self, descriptor, request, argument):
        if not self.present:
            raise OSError(errno.ENODEV, "gone")
        if request == gpio.GET_LINE:
            *fields, count, _ = gpio.LINE_REQUEST.unpack(argument)
            self.lines = fields[:count]
            argument[:] = gpio.LINE_REQUEST.pack(*fields, count, os.dup(descriptor))
        else:
            bits, mask = gpio.LINE_VALUES.unpack(argument)
            self.high = {line for index, line in enumerate(self.lines) if bits & mask & 1 << index}


def test_gpio_lines_follow_the_stage_and_survive_a_lost_chip(tmp_path, monkeypatch):
    chip = Chip()
    monkeypatch.setattr(gpio, "fcntl", chip)
    (tmp_path / "chip").touch()
    with closing(gpio.Gpio(GpioSettings(tmp_path / "chip", 17, 27, 22))) as output:
        driver = Driver(output)
        wait_for(lambda: driver.tick() is None)
        for stage, flags, high in (
            (0, patterns.SELF_TEST, {17, 27, 22}),
            (0, 0, set()),
            (1, 0, {17}),
        ):
            driver.tick(stage, flags)
            assert chip.high == high
        chip.present = False
        wait_for(lambda: "No such device" in (driver.tick() or ""))
        chip.present = True
        wait_for(lambda: driver.tick() is None)
        driver.tick(patterns.URGENT)
        assert chip.high == {17, 27}
    assert chip.high == {22}


def test_a_file_that_is_no_gpio_chip_is_a_fault(tmp_path):
    (tmp_path / "chip").touch()
    driver = Driver(gpio.Gpio(GpioSettings(tmp_path / "chip", lamp=1)))
    wait_for(lambda: "Inappropriate ioctl" in driver.tick())
