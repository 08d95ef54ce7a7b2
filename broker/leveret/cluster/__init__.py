"""Several nodes on one PostgreSQL database. docs/cluster.md explains the design."""
