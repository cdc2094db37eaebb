"""The same work in other libraries and compilers."""
