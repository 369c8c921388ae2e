"""The Lipschitz constants of a model, from slopes of functions and distances between laws."""
