"""The scanner's daemon: devices, acquisition, storage, processing and interfaces."""
