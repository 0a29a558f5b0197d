"""The truth: where the nodes and the target are, and what each node hears. The network never reads it."""
