"""A long run of mixed work, with clients that misbehave."""
