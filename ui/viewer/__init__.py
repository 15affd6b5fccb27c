"""`donut view`: a run's funnel, its scores, and its candidates."""
