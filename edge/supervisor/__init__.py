"""The supervisor as the car holds it: the model, its file, and what the tick feeds it."""
