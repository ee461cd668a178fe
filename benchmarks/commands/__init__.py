"""How long each command takes, as users run it."""
