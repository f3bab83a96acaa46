"""gridwarp's operators on torch tensors."""
