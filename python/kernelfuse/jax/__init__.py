"""Jitted functions as ops of JAX's. Their first call on its arrays loads this."""
