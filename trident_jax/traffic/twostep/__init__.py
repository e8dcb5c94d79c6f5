"""The two steps of the paper: clusters of waveforms, then a tree on the WIM features."""
