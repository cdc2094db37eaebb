"""Follows what a traced function reads and changes besides its tensors and numbers."""
