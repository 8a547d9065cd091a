"""An exception for each thing that a caller can do about a failure."""


class Error(Exception):
    """Any failure of hushsum's."""


class OptionsError(Error, ValueError):
    """The options or the config cannot work. Change them."""


class InputError(Error, ValueError):
    """A file, a tensor or a key is not what is needed. Give another."""


class RefusedError(Error):
    """The protocol does not allow this step. Go on with the next round, or under a new task."""


class UnavailableError(Error, ConnectionError):
    """A host is down or busy. Try again."""


class DamagedError(Error):
    """Another host has sent something damaged or forged. Tell its operator."""


class MachineError(Error, OSError):
    """This machine's disk or store has failed. Repair it."""


class HushsumWarning(UserWarning):
    """Something that you should know of a result, or that holds the work up."""
