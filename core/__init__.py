"""What every folder needs: checks on input, limits, progress, arrays and compiled kernels."""
