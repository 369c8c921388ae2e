"""`python tests/benchmarks [NAME ...]` runs the named `bench_NAME.py` files, or all of them."""

import subprocess
import sys
from pathlib import Path

from timing import OPTIONS

folder = Path(__file__).parent
files = [folder / f"bench_{name}.py" for name in OPTIONS.names] or sorted(folder.glob("bench_*.py"))
runs = [subprocess.run([sys.executable, file, *sys.argv[1:]], check=False) for file in files]
sys.exit(any(run.returncode for run in runs))
