"""The page signs in through an OAuth 2 provider. Nothing of it is imported unless that is on."""
