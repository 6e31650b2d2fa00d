"""How settings refer to a method's own code. `import ced` needs these, and must not load pydantic."""

# The start of the keys that a method with code declares.
OPTIONS = "options."
# The value of a key such as memory.selection where the method's own class brings that part.
OWN = "own"
# In the settings, a method that was given as a class has this before its name.
CLASS_PREFIX = "class "


def names_file(method: str) -> bool:
    return method.endswith(".py")


def is_custom(method: str) -> bool:
    """Whether this value of `method` is a user's file or class, and not a preset."""
    return names_file(method) or method.startswith(CLASS_PREFIX)
