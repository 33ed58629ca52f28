"""Model folders and the runtime that executes them."""
