"""One module for each command, defining `command`.

A module imports the library inside its function, so that `--help` stays quick.
"""
