"""Gaze zones, the classifier and glance dynamics, from gaze that has been labelled with zones."""

from collections.abc import Sequence
from dataclasses import astuple, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from calibration.estimate import Unidentified
from calibration.preparation.runs import ages, last_true
from calibration.preparation.snippets import LEAST_SPEED_MPS
from calibration.preparation.tracks import Grid, Track
from cython_core.arrays import Floats
from cython_core.gaze_model import DWELL_KNOTS_S, GazeClassifier, GazeModel, GazeZones, Region
from cython_core.gaze_odds import log_odds_away
from cython_core.planner import STEP_S
from cython_core.samples import Signal, Zone

_EYES, _HEAD, _DIRECTIONS, _ZONE = slice(0, 2), slice(2, 4), slice(0, 4), 4
_FRAME_S = 0.1
_CLEAR_QUALITY = 0.5
_LEAST_FRAMES = 20
_MOST_FRAMES = 20_000
_LEAST_SWITCHES = 100
# Labels lag or lead the eyes at each switch, so some are wrong wherever the gaze is.
_WRONG_LABELS = 0.01
_MIRRORS = ("left_mirror", "centre_mirror", "right_mirror")
_MARGIN_DEG = 2.0
# The two road regions' edges, the bias and the three slopes: their limits, and how far each may
# stray from its start for half a nat. An edge that no glance comes near thus stays.
_EDGE_BOUNDS = [(-60, -2), (2, 60), (-25, -2), (2, 45)]
_BOUNDS = [*_EDGE_BOUNDS, *_EDGE_BOUNDS, (-5, 5), (0.05, 5), (0, 5), (0.05, 5)]
_STRAY = np.array([2.0] * 8 + [0.1, 0.3, 0.05, 0.2])


def labelled_frames(grid: Grid) -> Floats:
    """Ten frames a second of gaze and head in degrees from straight ahead, and the zone."""
    if not (Signal.GAZE_ZONE in grid and (Signal.GAZE_YAW in grid or Signal.HEAD_YAW in grid)):
        return np.empty((0, 5))
    times_s, columns = np.arange(0, grid.times_s[-1], _FRAME_S), []
    for yaw in (Signal.GAZE_YAW, Signal.HEAD_YAW):
        *angles, quality = (grid.held(Signal(yaw + i), 0.25, times_s) for i in range(3))
        columns += list(np.where(quality < _CLEAR_QUALITY, np.nan, np.degrees(angles)))
    frames = np.column_stack([*columns, grid.held(Signal.GAZE_ZONE, 0.5, times_s)])
    frames = frames[frames[:, _ZONE] <= Zone.CABIN]
    for column in frames.T[_DIRECTIONS]:
        on_road = column[(frames[:, _ZONE] == Zone.ROAD) & np.isfinite(column)]
        column -= np.median(on_road) if len(on_road) else np.nan
    return frames[np.isfinite(frames[:, [0, 2]]).any(axis=1)]


def fit_classifier(frames: Floats, start: GazeModel) -> GazeModel:
    """The zones and classifier that best give the labels, and the share that they get wrong."""
    frames = frames[:: len(frames) // _MOST_FRAMES + 1]
    away = frames[:, _ZONE] != Zone.ROAD
    if min(away.sum(), (~away).sum()) < _LEAST_FRAMES:
        raise Unidentified("no drive has both directions of gaze and zones, on the road and off it")
    # Frames with both parts also teach what to make of the head alone.
    both = np.isfinite(frames[:, _DIRECTIONS].sum(axis=1))
    head_alone = frames[both, _DIRECTIONS] * (np.nan, np.nan, 1, 1)
    directions = np.vstack([frames[:, _DIRECTIONS], head_alone])
    signs = np.where(np.append(away, away[both]), 1, -1)
    origin = np.r_[
        _edges(start.zones.road), _edges(start.zones.head_road), astuple(start.classifier)
    ]

    def loss(strayed: Floats) -> float:
        odds = log_odds_away(*_model(origin + strayed * _STRAY, start.zones), directions)
        chance = _WRONG_LABELS + (1 - 2 * _WRONG_LABELS) * expit(signs * odds)
        return float(strayed @ strayed / 2 - np.log(chance[np.isfinite(chance)]).sum())

    bounds = (np.array(_BOUNDS) - origin[:, None]) / _STRAY[:, None]
    strayed = minimize(loss, np.zeros(len(origin)), method="L-BFGS-B", bounds=bounds.tolist()).x
    zones, classifier = _model(np.round(origin + strayed * _STRAY, 2), start.zones)
    wrong = (log_odds_away(zones, classifier, directions[: len(away)]) > 0) != away
    dynamics = replace(start.dynamics, error_share=round(float(wrong.mean().clip(0.01, 0.2)), 3))
    return GazeModel(_with_targets(zones, frames), classifier, dynamics)


def fit_dynamics(tracks: Sequence[Track], start: GazeModel) -> GazeModel:
    """The rates of leaving and returning that make the labelled switches likeliest, when moving."""
    steps = round(DWELL_KNOTS_S[-1] / STEP_S) + 1
    dwells, switches = np.zeros((2, 2, steps))
    for track in tracks:
        for side, looking in enumerate([track.gaze_known & ~track.away, track.away]):
            dwell = ages(looking)[:-1]
            began_in_view = last_true(track.gaze_known & ~looking) == last_true(~looking)
            began_in_view &= last_true(~looking) >= 0
            usable = (dwell > 0) & (began_in_view[:-1] | (dwell >= steps)) & track.gaze_known[1:]
            usable &= (track.speed_mps[:-1] >= LEAST_SPEED_MPS) & track.gaze_labelled
            index = np.minimum(dwell[usable], steps) - 1
            dwells[side] += np.bincount(index, minlength=steps)
            switches[side] += np.bincount(index, ~looking[1:][usable], minlength=steps)
    if switches.sum(axis=1).min() < _LEAST_SWITCHES:
        raise Unidentified(f"under {_LEAST_SWITCHES} glances with labelled zones while moving")
    leave, back = map(_rates, dwells, switches)
    dynamics = replace(start.dynamics, leave_rate_per_s=leave, return_rate_per_s=back)
    return replace(start, dynamics=dynamics)


def _rates(dwells: Floats, switches: Floats) -> tuple[float, float, float, float]:
    """Poisson likelihood for a rate that is linear between the knots, by EM."""
    dwell_s = np.arange(1, len(dwells) + 1) * STEP_S
    shares = np.array([np.interp(dwell_s, DWELL_KNOTS_S, knot) for knot in np.eye(4)])
    rates = np.ones(4)
    for _ in range(300):
        rates *= shares @ (switches / (rates @ shares)) / np.fmax(shares @ dwells * STEP_S, 1e-9)
        rates = rates.clip((0.001, 0.001, 0.001, 0.05), 4)
    first, second, third, last = rates.round(3).tolist()
    return first, second, third, last


def _edges(region: Region) -> Floats:
    return np.array([*region.yaw_deg, *region.pitch_deg], float)


def _region(edges: Floats) -> Region:
    least_yaw, most_yaw, least_pitch, most_pitch = edges.tolist()
    return Region((least_yaw, most_yaw), (least_pitch, most_pitch))


def _model(values: Floats, zones: GazeZones) -> tuple[GazeZones, GazeClassifier]:
    values = values.clip(*np.transpose(_BOUNDS))
    zones = replace(zones, road=_region(values[:4]), head_road=_region(values[4:8]))
    return zones, GazeClassifier(*values[8:].tolist())


def _with_targets(zones: GazeZones, frames: Floats) -> GazeZones:
    """Each mirror and the cluster as the box round its labelled gaze, where there is enough."""
    frames = frames[np.isfinite(frames[:, _EYES].sum(axis=1))]
    mirrors = frames[frames[:, _ZONE] == Zone.MIRROR, _EYES]
    centres = np.array([_edges(getattr(zones, n)).reshape(2, 2).mean(axis=1) for n in _MIRRORS])
    nearest = np.linalg.norm(mirrors[:, None] - centres, axis=2).argmin(axis=1)
    targets = {name: mirrors[nearest == index] for index, name in enumerate(_MIRRORS)}
    targets["cluster"] = frames[frames[:, _ZONE] == Zone.CLUSTER, _EYES]
    for name, gaze in targets.items():
        if len(gaze) >= _LEAST_FRAMES:
            # Quartiles ignore the frames in which the eyes were still on their way.
            low, high = np.quantile(gaze, [0.25, 0.75], axis=0)
            reach = 1.2 * (high - low) + _MARGIN_DEG
            edges = np.column_stack([low - reach, high + reach]).ravel().round(1)
            zones = replace(zones, **{name: _region(edges.clip(-180, 180))})
    return zones
