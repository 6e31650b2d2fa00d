"""The ways to run the encoder. Nothing above this package asks which one a run has."""
