"""Which slides there are, their labels and patients, and how they are split."""
