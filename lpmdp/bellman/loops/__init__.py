"""The inner loops of the compiled back end. `lpmdp.jit` states the rules that they follow."""
