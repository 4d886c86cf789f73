"""What the codec raises."""


class MalformedError(ValueError):
    """Bytes that are not what the protocol says they must be."""


class NestingError(MalformedError):
    """Tables and arrays inside one another, deeper than is allowed."""


class UnknownMethodError(MalformedError):
    """A class and method number that AMQP 0-9-1 does not define."""
