"""The two damage networks, behind one interface."""
