from cython_core.arrays import Floats
from cython_core.gaze_model import GazeClassifier, GazeZones

def log_odds_away(
    zones: GazeZones, classifier: GazeClassifier, directions_deg: Floats
) -> Floats: ...
