"""The queue, the device supervisor and the workers."""
