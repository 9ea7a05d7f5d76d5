"""From a run's held-out predictions to its figures."""
