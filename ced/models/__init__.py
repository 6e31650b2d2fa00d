"""The encoder, its cached features and the detector on top of them."""
