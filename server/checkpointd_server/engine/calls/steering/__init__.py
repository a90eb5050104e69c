"""The calls with which people follow a run and steer it."""
