"""The planner, and each way to get the moments of the sufficient statistic."""
