"""The summary, the kernel that forms it, and its solvers: arrays in, arrays out."""
