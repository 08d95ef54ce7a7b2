"""What everything else is made of: errors, text, tables, messages, the clock and counters."""
