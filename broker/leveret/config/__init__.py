"""What the operator asks for, from flags, variables and files."""
