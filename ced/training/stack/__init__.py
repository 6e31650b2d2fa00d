"""Stacks: trials that differ in no tensor's shape take their steps together, as one batched model."""

MAX_STACK = 64
