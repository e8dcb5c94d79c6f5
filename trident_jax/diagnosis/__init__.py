"""From checked passages to a verdict on the bridge, and its report."""
