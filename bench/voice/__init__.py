"""The voice turn, and live streams beside a chat."""
