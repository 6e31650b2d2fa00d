"""How a model with a background learns.

A run's task trains the head (`training.py`). An update leaves the head alone: the model keeps its labels
(`labels.py`), and fits what it adds to the head's logits from all the labels that it has kept (`refit.py`).
"""
