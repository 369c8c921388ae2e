"""Self-contained pages for people who will not run the program."""
