"""Pictures of models and results. Each function returns its axes, and none needs a screen."""

from lpmdp.plots.canvas import save

__all__ = ["save"]
