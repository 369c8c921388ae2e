"""The commands. `lpmdp NAME` runs the function `NAME_command` of a module here.

`lpmdp` loads its public names on first use, and a command imports all else inside its function,
so that `--help` stays quick.
"""

#: The module of each command.
MODULES = {
    "audit": "audit",
    "certify": "certificates",
    "check": "certificates",
    "convert": "models",
    "curve": "sweep",
    "delegate": "delegate",
    "exercise": "teaching",
    "explain": "teaching",
    "fit": "learning",
    "info": "models",
    "learn": "learning",
    "models": "models",
    "report": "verify",
    "search": "search",
    "simulate": "learning",
    "solve": "solve",
    "sweep": "sweep",
    "verify": "verify",
}
