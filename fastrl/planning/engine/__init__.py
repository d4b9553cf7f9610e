"""The loop that joins a method to a certificate, with its stopping rule and its budget."""
