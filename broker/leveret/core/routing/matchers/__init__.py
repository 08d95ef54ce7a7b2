"""One module for each way in which an exchange picks among its bindings."""
