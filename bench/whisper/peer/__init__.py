"""Scripts for the environment of faster-whisper. They import nothing of the project."""
