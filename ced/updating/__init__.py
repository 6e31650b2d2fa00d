"""How a model with a background learns. A small task adds kernel terms, and a large one trains the head."""
