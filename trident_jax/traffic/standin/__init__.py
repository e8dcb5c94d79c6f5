"""A simulated stand-in for the Hurley bridge and its trucks, whose records are not public."""
