"""How well a fitted driver predicts drives that it has not seen."""
