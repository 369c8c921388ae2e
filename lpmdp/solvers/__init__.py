"""Fixed points of the Bellman step: policy iteration, value iteration and evaluation."""
