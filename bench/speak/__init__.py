"""Speech output, beside piper-tts."""
