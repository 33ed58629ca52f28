"""Photographs, tables and manifests, read as users save them."""
