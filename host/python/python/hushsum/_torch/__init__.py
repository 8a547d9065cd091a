"""A PyTorch module whose weights are shares. Only `Session.module` imports this."""
