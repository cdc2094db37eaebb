"""Types, sizes and the text of MLIR. It imports nothing else of the package."""
