"""The contract that every method keeps, and the tiny stream that it is checked on."""
