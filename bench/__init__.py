"""Benchmarks of rankrun against other launchers. `bench/run` starts them; cases.py lists them."""
