"""What the connections of all protocols share."""
