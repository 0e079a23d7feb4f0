"""Word error rates of each model, beside faster-whisper."""
