"""The statements of Kosoy's essay, as claims. docs/delegation-claims.md proves them."""
