"""The devices that the kernel and the solvers run on."""
