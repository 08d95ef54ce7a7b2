"""The OAuth 2 back end: a password is a signed token, whose scopes say what its user may do."""
