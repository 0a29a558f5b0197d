"""The errors that are the user's to fix. A command shows them as one line, and any other with its traceback."""


class InputError(ValueError):
    """An argument, a setting or a file is wrong. The message names the cause."""


class ScenarioError(InputError):
    """A setting or an input file is wrong. The message names the cause."""


class BusyError(InputError):
    """Another run is writing to the same place."""
