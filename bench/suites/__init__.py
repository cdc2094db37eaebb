"""What is measured: programs, their inputs and their expected results."""
