"""Where the time of a request goes, and why. `eqsat profile` and reports show it."""
