"""Training of the restoration networks. Importing anything in here loads torch."""
