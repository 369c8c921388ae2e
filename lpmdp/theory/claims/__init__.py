"""The numbered statements, and the evidence about one instance on which they are judged."""
