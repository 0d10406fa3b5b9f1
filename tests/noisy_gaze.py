"""Warnings under simulated tracker noise. `python -m tests.noisy_gaze` prints the figures."""

import numpy as np

from cython_core.samples import Zone
from tests.drives import Drive


def on_time_shares(rate_hz, count=300):
    """The share of warnings within 0.2 s of the clean run's: `default`'s, and a plain timer's."""
    glances = [(10 + 20.013 * n, 4) for n in range(count)]
    clean, noisy = (Drive(20.013 * count + 20, 100, glances, rate_hz) for _ in range(2))
    noisy.spoil()
    return (
        on_time_share(clean.starts_s(), noisy.starts_s()),
        on_time_share(plain_timer_starts_s(clean), plain_timer_starts_s(noisy)),
    )


def plain_timer_starts_s(drive):
    """Two seconds since the last frame on the road."""
    last_on_road_s = np.maximum.accumulate(drive.times_s * (drive.zones == Zone.ROAD))
    warning = drive.times_s - last_on_road_s > 2
    return drive.times_s[1:][warning[1:] & ~warning[:-1]]


def on_time_share(clean_s, noisy_s):
    gaps_s = np.abs(np.subtract.outer(clean_s, np.r_[noisy_s, np.inf])).min(axis=1)
    return np.mean(gaps_s <= 0.2 + 1e-9)


def attentive_hour(rate_hz, seed=0):
    """A check of a mirror or the cluster, of 0.5 to 1.2 s, every 3 to 10 s."""
    draw = np.random.default_rng(seed)
    checks = [
        (start_s, draw.uniform(0.5, 1.2), draw.choice([Zone.MIRROR, Zone.MIRROR, Zone.CLUSTER]))
        for start_s in np.cumsum(draw.uniform(3, 10, 600))
    ]
    return Drive(3600, 130, checks, rate_hz, seed).spoil()


if __name__ == "__main__":
    for rate_hz in (5, 10, 25, 60, 120):
        filtered, plain = on_time_shares(rate_hz, 1000)
        false = sum(len(attentive_hour(rate_hz, seed).warnings()) for seed in range(10))
        print(f"{rate_hz} Hz: on time {filtered:.1%}, plain {plain:.1%}; {false} false in 10 h")
