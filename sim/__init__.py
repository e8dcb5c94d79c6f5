"""Mechanics: a bridge file becomes a finite-element model, and loads become what its sensors read."""
