"""Many feature columns as one."""
