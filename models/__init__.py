"""The bundled models. A file `coin_toss.py` is loaded as `coin-toss`."""
