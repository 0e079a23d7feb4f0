"""Scripts for the environment of `transformers`. They import nothing of the project."""
