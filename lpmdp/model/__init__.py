"""The decision problem: labels, kernels, rewards and ground metrics."""
