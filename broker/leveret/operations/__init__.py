"""What an operator or a test can do to a running node. The API and the test kit both call these."""
