"""Hidden layers, the kernel, the summary and the solvers: arrays in, arrays out."""
