"""What a manager watches: overweight trucks, fatigue and drift."""
