"""The field page, and the pictures, spectra and files that it asks for.

The daemon imports these modules only to name their functions, which run in its child processes. So
scipy and matplotlib are imported inside the functions.
"""
