"""Before monitoring starts: where to put the sensors, and matching the model to the bridge."""
