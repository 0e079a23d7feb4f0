"""Whisper, beside faster-whisper."""
