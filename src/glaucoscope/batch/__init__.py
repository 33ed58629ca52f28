"""Many photographs: finding them, and keeping every core busy."""
