"""Training and export. The only package that imports PyTorch."""
