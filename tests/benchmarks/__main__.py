"""`python tests/benchmarks [NAME ...]` runs the named `bench_NAME.py` files, or all of them."""

import subprocess
import sys
from pathlib import Path

folder = Path(__file__).parent
files = [folder / f"bench_{name}.py" for name in sys.argv[1:]] or sorted(folder.glob("bench_*.py"))
for file in files:
    subprocess.run([sys.executable, file], check=True)
