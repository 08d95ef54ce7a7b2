"""What Redis gives a script besides its commands. Each module has a `functions`."""
