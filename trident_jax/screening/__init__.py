"""From recordings to checked passages: find each one, check its channels, and pool what can be trusted."""
