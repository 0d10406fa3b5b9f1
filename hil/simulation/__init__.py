"""A closed-loop car, driver and sensors. `Simulation` in `drive` is the way in."""
