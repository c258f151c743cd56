"""Three ways to count neighbours, with equal results: float64, numba and torch."""
