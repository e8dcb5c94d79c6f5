"""One bridge and one passage: `trident bridge` and `trident respond`."""
