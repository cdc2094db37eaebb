"""What differs between the libraries whose tensors are taken: types, memory and streams."""
