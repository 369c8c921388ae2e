"""`python capped.py CODE GIGABYTES SECONDS` runs CODE under those caps; a refusal exits with 2."""

import sys

if __name__ == "__main__":
    import resource

    code, gigabytes, seconds = sys.argv[1:]
    resource.setrlimit(resource.RLIMIT_DATA, (int(float(gigabytes) * 2**30),) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (int(seconds),) * 2)

    import numpy as np

    import lpmdp

    try:
        exec(code, {"lpmdp": lpmdp, "np": np})
    except lpmdp.InputError as error:
        print(error)
        sys.exit(2)
