"""What tests and benchmarks share: simulated rigs, a real daemon, a browser, faults and measures of error."""
